package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const (
	callbackPath = "/auth/callback"
	// loginCookie carries a sign-in across the visit to the issuer, so that any node can finish it.
	loginCookie = "__Host-varroa-login"
	loginTime   = 10 * time.Minute
	// problemCookie tells the sign-in page why it failed. In the URL, anyone could write that text.
	problemCookie = "varroa-problem"
	maxNext       = 1024
)

// discovery remembers the issuer's document for a moment, so that strangers cannot make this node
// call the issuer at their own rate.
type discovery struct {
	mu       sync.Mutex
	at       time.Time
	client   *http.Client
	provider *oidc.Provider
	err      error
}

func (s *server) discover() (*oidc.Provider, *http.Client, error) {
	if s.OIDC.Issuer == "" {
		return nil, nil, errors.New("this recorder has no --oidc-issuer")
	}
	d := &s.discovery
	d.mu.Lock()
	defer d.mu.Unlock()
	if age := time.Since(d.at); age > time.Minute || d.err != nil && age > time.Second {
		if d.client, d.err = s.OIDC.HTTPClient(); d.err == nil {
			d.provider, d.err = oidc.NewProvider(oidc.ClientContext(context.Background(), d.client), s.OIDC.Issuer)
		}
		d.at = time.Now()
	}
	if d.err != nil {
		return nil, nil, fmt.Errorf("the issuer cannot be reached: %w", d.err)
	}
	return d.provider, d.client, nil
}

// flow describes the dashboard to the issuer, as a public client: PKCE stands in for a secret.
func (s *server) flow(provider *oidc.Provider, req *http.Request) *oauth2.Config {
	config := &oauth2.Config{
		ClientID: s.OIDC.ClientID, Endpoint: provider.Endpoint(), RedirectURL: "https://" + req.Host + callbackPath,
		Scopes: []string{oidc.ScopeOpenID, "profile", "email"},
	}
	config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	// Some issuers give groups only for this scope, and others refuse a scope that they do not know.
	var supported struct {
		Scopes []string `json:"scopes_supported"`
	}
	if provider.Claims(&supported) == nil && slices.Contains(supported.Scopes, "groups") {
		config.Scopes = append(config.Scopes, "groups")
	}
	return config
}

// redirecting sends the browser where a step of the sign-in says. After an error that is the
// dashboard, which asks again.
func redirecting(step func(http.ResponseWriter, *http.Request) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		target, err := step(w, req)
		if err != nil {
			http.SetCookie(w, &http.Cookie{
				Name: problemCookie, Value: url.PathEscape(fmt.Sprintf("%.300s", err)), Path: "/", MaxAge: 60, Secure: true, SameSite: http.SameSiteLaxMode,
			})
		}
		// Not http.Redirect, which cleans a fragment as if it were a path.
		w.Header().Set("Location", target)
		w.WriteHeader(http.StatusSeeOther)
	}
}

func setLogin(w http.ResponseWriter, login url.Values, maxAge int) {
	http.SetCookie(w, &http.Cookie{Name: loginCookie, Value: login.Encode(), Path: "/", MaxAge: maxAge, Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode})
}

func (s *server) beginLogin(w http.ResponseWriter, req *http.Request) (string, error) {
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	login := url.Values{"state": {state}, "nonce": {nonce}, "verifier": {verifier}}
	if next := req.URL.Query().Get("next"); len(next) <= maxNext {
		login.Set("next", next)
	}
	provider, _, err := s.discover()
	if err != nil {
		return nextPage(login), err
	}
	setLogin(w, login, int(loginTime.Seconds()))
	return s.flow(provider, req).AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), nil
}

func (s *server) finishLogin(w http.ResponseWriter, req *http.Request) (string, error) {
	var login url.Values
	if cookie, err := req.Cookie(loginCookie); err == nil {
		login, _ = url.ParseQuery(cookie.Value) // a damaged one fails the next check
	}
	return nextPage(login), s.redeem(w, req, login)
}

// nextPage is where the sign-in began. As a fragment, it cannot lead off this site.
func nextPage(login url.Values) string { return "/#" + login.Get("next") }

// redeem trades the issuer's code for a session.
func (s *server) redeem(w http.ResponseWriter, req *http.Request, login url.Values) error {
	query := req.URL.Query()
	if login.Get("state") == "" || login.Get("state") != query.Get("state") {
		return errors.New("this sign-in took too long, or did not begin in this browser; try again")
	}
	setLogin(w, nil, -1)
	if query.Has("error") {
		return fmt.Errorf("the issuer refused: %s", cmp.Or(query.Get("error_description"), query.Get("error")))
	}
	provider, client, err := s.discover()
	if err != nil {
		return err
	}
	ctx := oidc.ClientContext(req.Context(), client)
	granted, err := s.flow(provider, req).Exchange(ctx, query.Get("code"), oauth2.VerifierOption(login.Get("verifier")))
	if err != nil {
		return fmt.Errorf("the issuer gave no token: %w", err)
	}
	token, _ := granted.Extra("id_token").(string)
	// This only reads the nonce: startSession checks the signature and the rest.
	unchecked := &oidc.Config{InsecureSkipSignatureCheck: true, SkipClientIDCheck: true, SkipExpiryCheck: true, SkipIssuerCheck: true}
	if read, err := provider.Verifier(unchecked).Verify(ctx, token); err != nil || read.Nonce != login.Get("nonce") {
		return errors.New("the issuer's answer has no ID token for this sign-in")
	}
	if r := s.startSession(w, req, token); r != nil {
		return errors.New(r.Message)
	}
	return nil
}
