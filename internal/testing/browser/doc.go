// Package browser tests the dashboard in Chromium, against real clusters. Run it with "make test-browser".
// It is a module of its own, so that programs that import the client do not inherit chromedp.
package browser
