// Package jenkinsapi is a client of the parts of Jenkins's remote API that a mite needs. It asks only
// the address that it was given, whatever URLs Jenkins names, and bounds all that it reads.
package jenkinsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

const (
	callTimeout   = 30 * time.Second
	reloadTimeout = 2 * time.Minute
	maxAnswer     = 32 << 20
	maxCalls      = 8
)

// ErrNotSent marks a write that surely did nothing, and is worth sending again.
var ErrNotSent = errors.New("the request did not reach Jenkins")

// StatusError is an answer that was not the one hoped for.
type StatusError struct {
	Status int
	// Detail is Jenkins's X-Error header, if there was one.
	Detail string
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("Jenkins answered %d %s", e.Status, http.StatusText(e.Status))
	switch {
	case e.Detail != "":
		text += ": " + e.Detail
	case e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden:
		text += "; check --jenkins-user, its API token and its permissions"
	}
	return text
}

// Status returns the HTTP status in an error, or 0.
func Status(err error) int {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Status
	}
	return 0
}

// Client talks to one Jenkins. It is safe for concurrent use.
type Client struct {
	base, user, tokenFile string
	reads, writes         *http.Client
	calls                 chan struct{}
}

// New returns a client. Without a user it is anonymous.
func New(address, user, tokenFile string) (*Client, error) {
	u, err := url.Parse(address)
	isWeb := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
	if !isWeb || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the Jenkins URL must look like http://127.0.0.1:8080 or https://host/jenkins, " +
			"with no password in it")
	}
	// A crumb is valid only in the session that asked for it. New never fails.
	jar, _ := cookiejar.New(nil)
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	dial := (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	c := &Client{base: strings.TrimRight(u.String(), "/"), user: user, tokenFile: tokenFile, calls: make(chan struct{}, maxCalls)}
	c.reads = &http.Client{Jar: jar, CheckRedirect: stay, Transport: &http.Transport{
		DialContext: dial, MaxIdleConnsPerHost: maxCalls, IdleConnTimeout: 4 * time.Second, ResponseHeaderTimeout: callTimeout,
	}}
	// On a reused connection that Jenkins has just closed, a write would have an unknown outcome.
	c.writes = &http.Client{Jar: jar, CheckRedirect: stay, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	return c, nil
}

// Close drops the idle connections.
func (c *Client) Close() { c.reads.CloseIdleConnections() }

func (c *Client) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil || c.user == "" {
		return request, err
	}
	token, err := plaintext.ReadFile(c.tokenFile, 4096)
	request.SetBasicAuth(c.user, strings.TrimSpace(token))
	return request, err
}

// get decodes the fields that tree names of the object at path.
func get[T any](ctx context.Context, c *Client, path, tree string) (answer T, err error) {
	err = c.read(ctx, path+"/api/json?tree="+url.QueryEscape(tree), func(data []byte) error { return decode(data, &answer) })
	return answer, err
}

// read passes the JSON at a path to parse.
func (c *Client) read(ctx context.Context, path string, parse func([]byte) error) error {
	select {
	case c.calls <- struct{}{}:
		defer func() { <-c.calls }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := c.request(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	response, err := c.reads.Do(request)
	if err != nil {
		return plain(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return statusError(response)
	}
	data, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer))
	if err == nil {
		err = parse(data)
	}
	if err != nil {
		return fmt.Errorf("the answer of Jenkins is not the expected JSON of at most %d MiB: %w", maxAnswer>>20, err)
	}
	return nil
}

// decode refuses null and {}, which would read as a build that is gone or a queue that is empty.
// Jenkins gives every object at least its _class.
func decode(data []byte, answer any) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	if len(fields) == 0 {
		return errors.New("it is empty")
	}
	return json.Unmarshal(data, answer)
}

// post sends a form with a fresh crumb, and returns the status and the Location of the answer.
func (c *Client) post(ctx context.Context, path string, form url.Values, timeout time.Duration) (int, string, error) {
	status, location, err := c.postOnce(ctx, path, form, timeout)
	if Status(err) == http.StatusForbidden && !errors.Is(err, ErrNotSent) {
		return c.postOnce(ctx, path, form, timeout) // The session may have changed since the crumb was issued.
	}
	return status, location, err
}

func (c *Client) postOnce(
	ctx context.Context, path string, form url.Values, timeout time.Duration,
) (status int, location string, err error) {
	crumb, err := get[struct{ Crumb, CrumbRequestField string }](ctx, c, "/crumbIssuer", "crumb,crumbRequestField")
	if err != nil && Status(err) != http.StatusNotFound { // which means that crumbs are off
		return 0, "", fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := c.request(ctx, http.MethodPost, path, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, "", fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=UTF-8")
	if crumb.CrumbRequestField != "" {
		request.Header.Set(crumb.CrumbRequestField, crumb.Crumb)
	}
	response, err := c.writes.Do(request)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return 0, "", fmt.Errorf("%w: %w", ErrNotSent, op)
	} else if err != nil {
		return 0, "", plain(err)
	}
	defer func() { _ = response.Body.Close() }()
	fromJenkins := response.Header.Get("X-Jenkins") != ""
	isPage := strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
	switch status = response.StatusCode; {
	case status == http.StatusServiceUnavailable && fromJenkins:
		// Jenkins is starting or stopping. From a proxy, the same status proves nothing.
		return 0, "", fmt.Errorf("%w: %w", ErrNotSent, statusError(response))
	case status >= http.StatusBadRequest:
		return 0, "", statusError(response)
	case status == http.StatusOK && fromJenkins && isPage:
		// A write that worked ends in 201 or a redirect. JCasC tells of a failed reload with a page.
		return 0, "", &StatusError{Status: status, Detail: "but with an error page; the log of Jenkins says why"}
	}
	return status, response.Header.Get("Location"), nil
}

// Reload has the Configuration as Code plugin read its files again.
func (c *Client) Reload(ctx context.Context) error {
	status, location, err := c.post(ctx, "/configuration-as-code/reload", nil, reloadTimeout)
	switch {
	case Status(err) == http.StatusNotFound:
		return fmt.Errorf("%w; is the configuration-as-code plugin installed?", err)
	case Status(err) == http.StatusForbidden:
		return fmt.Errorf("%w; a reload takes Overall/Manage: grant it, or restart Jenkins so that it reads the roles", err)
	case err == nil && (strings.Contains(location, "/login") || strings.Contains(location, "commenceLogin")):
		return &StatusError{Status: status, Detail: "it asks for a login; check --jenkins-user and its API token"}
	}
	return err
}

func statusError(response *http.Response) error {
	return &StatusError{Status: response.StatusCode, Detail: limits.OneLine(response.Header.Get("X-Error"), 300)}
}

// plain drops the URL, which is long and the same each time.
func plain(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}

func escapeParts(path, before string) string {
	var b strings.Builder
	for part := range strings.SplitSeq(path, "/") {
		b.WriteString(before + url.PathEscape(part))
	}
	return b.String()
}

// jobPath turns a/b into /job/a/job/b, and "" into the root.
func jobPath(fullName string) string {
	if fullName == "" {
		return ""
	}
	return escapeParts(fullName, "/job/")
}
