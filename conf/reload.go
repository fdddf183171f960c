package conf

import (
	"reflect"
	"slices"
	"strings"
)

// reloadable are the keys that a running bridge can change. Any other needs a restart.
var reloadable = []string{"senders", "sources", "consumers", "log.level"}

// Reload reads the config's file again. The keys that only a restart can change
// keep the values that they have in c, and those that differ in the file are named.
func (c *Config) Reload() (next *Config, needRestart []string, err error) {
	if next, err = Load(c.File()); err != nil {
		return nil, nil, err
	}
	return next, keep(reflect.ValueOf(c).Elem(), reflect.ValueOf(next).Elem(), ""), nil
}

// keep copies what cannot be reloaded from one block of keys to another.
func keep(running, next reflect.Value, prefix string) (changed []string) {
	for field, value := range running.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		key, written := prefix+name, next.FieldByIndex(field.Index)
		switch {
		case name == "" || slices.Contains(reloadable, key):
		case value.Kind() == reflect.Struct:
			changed = append(changed, keep(value, written, key+".")...)
		case !reflect.DeepEqual(value.Interface(), written.Interface()):
			changed = append(changed, key)
			written.Set(value)
		}
	}
	return changed
}
