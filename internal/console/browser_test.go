package console_test

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/internal/sandbox"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page, in each look, in this folder")

// browser is a real Chromium on a site. It fails the test if a page throws,
// breaks the security policy or asks another server for anything.
type browser struct {
	*site
	ctx context.Context
}

func newBrowser(s *site) *browser {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		s.t.Skip("chromium is not on PATH")
	}
	require.NoError(s.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	s.t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.WSURLReadTimeout(patience), chromedp.Flag("no-sandbox", os.Getuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true))...)
	s.t.Cleanup(cancel)

	var complaints sync.Map
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			complaints.Store((&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error(), true)
		case *log.EventEntryAdded:
			if e.Entry.Level == "error" && e.Entry.Source != "network" {
				complaints.Store(e.Entry.Text, true)
			}
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, s.base+"/") && !strings.HasPrefix(e.Request.URL, "data:") {
				complaints.Store("request for "+e.Request.URL, true)
			}
		}
	}))
	s.t.Cleanup(func() {
		cancel()
		for complaint := range complaints.Range {
			s.t.Error(complaint)
		}
	})
	require.NoError(s.t, chromedp.Do(ctx)) // the browser lives as long as the context that starts it
	return &browser{s, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// follow does what leads to another page, and waits until that has loaded.
func (b *browser) follow(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, steps...)
	require.NoError(b.t, err)
}

func (b *browser) value(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return value
}

func (b *browser) sees(text string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(b.value("document.body.innerText"), text); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			require.Contains(b.t, b.value("document.body.innerText"), text)
		}
	}
}

// look is a screen on which the console must work.
type look struct {
	name, scheme, background string
	width, height            int64
}

var looks = []look{
	{"phone", "light", "rgb(247, 247, 249)", 375, 760},
	{"dark", "dark", "rgb(14, 16, 20)", 1100, 760},
	{"light", "light", "rgb(247, 247, 249)", 1360, 860},
}

// inspect checks the current page in each look.
func (b *browser) inspect(name string) {
	b.t.Helper()
	for _, l := range looks {
		b.do(chromedp.EmulateViewport(l.width, l.height))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: l.scheme}},
		})
		require.NoError(b.t, err)
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
			require.NoError(b.t, err)
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+l.name+".png"), picture, 0o600))
		}
		const overflowing = `[...document.querySelectorAll("html, .card")].filter(e => e.scrollWidth > e.clientWidth).length`
		require.Equal(b.t, l.background+",0,false",
			b.value(`[getComputedStyle(document.body).backgroundColor, `+overflowing+`, "hacked" in window]`), "%s, %s", name, l.name)
	}
}

func TestInChromium(t *testing.T) {
	t.Parallel()
	b := newBrowser(newStory(t))

	// A link from an alert leads through the sign-in page to where it points.
	b.follow(chromedp.Navigate(b.base + "/events/5"))
	b.inspect("signin")
	b.follow(chromedp.SendKeys(chromedp.CSS("[name=token]"), "wrong"+kb.Enter))
	b.sees("not this bridge's token")
	b.follow(chromedp.SendKeys(chromedp.CSS("[name=token]"), b.token+kb.Enter))
	b.sees(`"orderId": ` + bigOrder)
	require.Empty(t, b.value("document.cookie"))
	b.follow(chromedp.Click(chromedp.CSS("[aria-label='Sign out']")))
	b.sees("Sign in to the console")
	b.follow(chromedp.Navigate(b.link))
	require.Equal(t, b.base+"/", b.value("location.href"))

	for name, path := range storyPages {
		b.follow(chromedp.Navigate(b.base + path))
		b.inspect(name)
	}
	b.follow(chromedp.Navigate(b.base + "/events/9"))
	require.Equal(t, markup, b.value(`document.querySelector("h1").innerText`))

	// Did that payment arrive, and what happened to it? By keyboard alone.
	b.follow(chromedp.KeyEvent("/" + kb.Backspace + "7001" + kb.Enter)) // chromedp types even a key that the page has taken
	b.sees("transfer:7001:SUCCESS")
	b.follow(chromedp.KeyEvent("j" + kb.Enter))
	b.sees("no account for user-1")
	for presses := 0; b.value("document.activeElement.innerText") != "Drop…"; presses++ {
		require.Less(t, presses, 40)
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.follow(chromedp.KeyEvent(kb.Enter))
	b.inspect("question")
	require.EqualValues(t, 3, b.status("ledger").Dead)
	b.follow(chromedp.Click(chromedp.CSS("[name=confirmed]")))
	b.sees("Dropped dead letter #6 of ledger.")
	b.sees("An operator dropped its dead letter.")
	b.inspect("notice")

	b.follow(chromedp.Navigate(b.base + "/consumers/ledger"))
	b.follow(chromedp.SendKeys(chromedp.CSS("[name=resource]"), "sub_7Hq2"+kb.Enter))
	b.follow(chromedp.Click(chromedp.CSS("[name=confirmed]")))
	b.sees("Replaying 4 events to ledger.")

	// The tail and the charts follow new events, and the focus stays where it is.
	b.follow(chromedp.Navigate(b.base + "/events"))
	b.do(chromedp.KeyEvent("jjk"))
	b.send(sandbox.Funds, standin.FundsEvent{OrderID: 4242}.Body(), "RECEIVED")
	b.sees("transfer:4242:SUCCESS")
	require.Equal(t, b.base+"/events/9,false", b.value(`[document.activeElement.href, "hacked" in window]`))
	b.follow(chromedp.Navigate(b.base + "/"))
	b.send(sandbox.Funds, standin.FundsEvent{OrderID: 4242}.Body(), "DUPLICATE")
	b.sees("Duplicate\n2")
}

func TestEmptyPagesInChromium(t *testing.T) {
	t.Parallel()
	b := newBrowser(newSite(t))
	b.follow(chromedp.Navigate(b.link))
	for _, path := range []string{"", "events", "dead", "quarantine", "refused", "nope"} {
		b.follow(chromedp.Navigate(b.base + "/" + path))
		b.inspect("empty-" + path)
	}
}
