package main

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/packaging"
	"github.com/bridge/bridge/senders"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCmd) Run(env *env) error {
	script, err := packaging.Completions.ReadFile("completions/bridge." + c.Shell)
	if err == nil {
		_, err = env.out.Write(script)
	}
	return err
}

// completed answers a shell that asks for completions, and reports whether one did.
func completed(parser *kong.Kong) bool {
	return complete.New(parser.Model.Name, completer(parser.Model.Node)).Complete()
}

func completer(node *kong.Node) complete.Command {
	command := complete.Command{Sub: complete.Commands{}, GlobalFlags: complete.Flags{}}
	for _, child := range node.Children {
		command.Sub[child.Name] = completer(child)
	}
	for _, flag := range node.Flags {
		command.GlobalFlags["--"+flag.Name] = predictor(flag.Value)
		if flag.Short != 0 {
			command.GlobalFlags["-"+string(flag.Short)] = predictor(flag.Value)
		}
	}
	if len(node.Positional) > 0 {
		command.Args = complete.PredictFunc(func(args complete.Args) []string {
			given := slices.DeleteFunc(slices.Clone(args.Completed), func(word string) bool { return strings.HasPrefix(word, "-") })
			return predictor(node.Positional[min(len(given), len(node.Positional)-1)]).Predict(args)
		})
	}
	return command
}

// predictor goes by a flag's or argument's name, which means the same in every command.
func predictor(value *kong.Value) complete.Predictor {
	switch {
	case value.IsBool():
		return complete.PredictNothing
	case value.Enum != "":
		return complete.PredictSet(value.EnumSlice()...)
	case value.Name == "config", value.Name == "request", strings.HasSuffix(value.Name, "file"):
		return complete.PredictFiles("*")
	case value.Name == "sender":
		return complete.PredictFunc(func(complete.Args) []string { return senders.Presets() })
	case value.Name == "source":
		return namesInConfig((*conf.Config).SourceNames)
	case value.Name == "consumer":
		return namesInConfig((*conf.Config).ConsumerNames)
	}
	return complete.PredictAnything
}

func namesInConfig(names func(*conf.Config) []string) complete.PredictFunc {
	return func(complete.Args) []string {
		file := cmp.Or(os.Getenv("BRIDGE_CONFIG"), conf.DefaultFile)
		words := strings.Fields(strings.ReplaceAll(os.Getenv("COMP_LINE"), "--config=", "--config "))
		for i := 1; i < len(words); i++ {
			if words[i-1] == "--config" || words[i-1] == "-c" {
				file = words[i]
			}
		}
		config, err := conf.LoadStore(file)
		if err != nil {
			return nil
		}
		return names(config)
	}
}
