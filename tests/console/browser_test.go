// Package console_test uses the console in headless Chromium.
package console_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

var screenshots = flag.String("screenshots", "", "a directory in which to save a screenshot of each page")

func TestMain(m *testing.M) { testenv.Main(m) }

// TestConsole starts Chromium once, which takes longer than most of the tests.
func TestConsole(t *testing.T) {
	// The profile is not in t.TempDir, whose removal fails the test if a child of Chromium still writes there.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.WSURLReadTimeout(testenv.Timeout),
		// With the defaults, these keep Chromium from making background requests.
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	chromium, _ := chromedp.NewContext(ctx)
	require.NoError(t, chromedp.Do(chromium))
	t.Cleanup(func() { _ = chromedp.Cancel(chromium) }) // waits until Chromium has released its profile directory

	for name, test := range map[string]func(browser){
		"every page": testEveryPage,
		"build, save and open the timeline by keyboard":   testBuilding,
		"editing keeps every part and digit of a rule":    testEditing,
		"an unfinished rule or a taken name is not saved": testRejectedSaves,
		"markup shows as text":                            testMarkup,
		"signing in and out":                              testSigningIn,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testenv.NewWithoutRunner(t)
			r.ExecSQL("select tq.unschedule(name) from tq.schedule") // or, at some times of day, the pages would show their tasks
			c, _ := r.ServeHTTPAPI(server.Options{})
			test(newBrowser(chromium, c))
		})
	}
}

// browser is a window on an installation of its own. A script's error or a violation of the CSP fails the test.
type browser struct {
	testenv.HTTPClient
	ctx context.Context
}

func newBrowser(chromium context.Context, c testenv.HTTPClient) browser {
	ctx, closeWindow := chromedp.NewContext(chromium, chromedp.WithNewWindow(true))
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			// An error response of the API is logged with the source "network".
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == chromedp.ConsoleError) {
				assert.Fail(c.T, "the page logged an error", "%s at %s:%d", message.Text, message.URL, message.Line+1)
			}
		}
	})
	c.T.Cleanup(func() {
		closeWindow()
		listening.Wait()
	})
	b := browser{c, ctx}
	b.runActions(chromedp.EmulateViewport(1360, 800))
	return b
}

// signIn follows the link that `muster up` prints.
func (b browser) signIn() {
	b.runActions(chromedp.Navigate(b.URL + "/#token=" + b.Token))
	b.waitForText("h1", "Build")
}

func (b browser) runActions(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Timeout)
	defer cancel()
	require.NoError(b.T, chromedp.Do(ctx, steps...))
}

// eval returns the value of an expression in which each %s stands for a quoted argument.
func eval[T any](b browser, expression string, args ...string) T {
	b.T.Helper()
	value, err := tryEval[T](b, expression, args...)
	require.NoError(b.T, err)
	return value
}

func tryEval[T any](b browser, expression string, args ...string) (T, error) {
	quoted := make([]any, len(args))
	for i, arg := range args {
		quoted[i], _ = json.Marshal(arg)
	}
	return chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(expression, quoted...)))
}

// waitUntil waits for an expression to be true.
func (b browser) waitUntil(expression string, args ...string) {
	b.T.Helper()
	testenv.WaitUntil(b.T, func(c *assert.CollectT) {
		isTrue, err := tryEval[bool](b, "Boolean("+expression+")", args...)
		require.NoError(c, err)
		if !isTrue {
			pageText, _ := tryEval[string](b, `document.body.innerText.replace(/\s+/g, " ")`)
			c.Errorf("%s is false for %q on the page:\n%s", expression, args, pageText)
		}
	})
}

// waitForText waits until nothing is loading and an element that the selector matches contains the text.
func (b browser) waitForText(selector, text string) {
	b.T.Helper()
	b.waitUntil(`!document.querySelector("[aria-busy]") && [...document.querySelectorAll(%s)].some((e) => e.textContent.includes(%s))`, selector, text)
}

func (b browser) openPage(path string) {
	b.T.Helper()
	eval[bool](b, `(document.querySelector("main").ariaBusy = "true", location.hash = %s, true)`, "#/"+path)
	b.waitForText("h1, .notice, .empty", "")
}

// focusControl moves to the last control that has a label or a text.
func (b browser) focusControl(name string) {
	b.T.Helper()
	b.waitUntil(`((control) => (control?.focus(), control))(
		[...(document.querySelector("dialog") ?? document).querySelectorAll("a, button, input, select, textarea")]
			.findLast((e) => (e.ariaLabel ?? e.labels?.[0]?.firstChild.textContent ?? e.textContent) === %s))`, name)
}

func (b browser) typeKeys(keys ...string) {
	b.T.Helper()
	b.runActions(chromedp.KeyEvent(strings.Join(keys, "")))
}

func (b browser) pressControl(name string) {
	b.T.Helper()
	b.focusControl(name)
	b.typeKeys(kb.Enter)
}

// fillField replaces the text of a field.
func (b browser) fillField(name, text string) {
	b.T.Helper()
	b.focusControl(name)
	eval[bool](b, `(document.activeElement.select(), document.execCommand("insertText", false, %s))`, text)
}

func (b browser) selectOption(name, option string) {
	b.T.Helper()
	b.focusControl(name)
	eval[bool](b, `(document.activeElement.value = [...document.activeElement.options].find((o) => o.text === %s).value,
		document.activeElement.dispatchEvent(new Event("change")))`, option)
}

func (b browser) takeScreenshot(name string) {
	b.T.Helper()
	assert.True(b.T, eval[bool](b, "document.documentElement.scrollWidth <= innerWidth"), "%s is wider than the window", name)
	if *screenshots != "" {
		b.waitUntil("(scrollTo(0, 0), document.getAnimations().length === 0)")
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b.T, err)
		require.NoError(b.T, os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o600))
	}
}
