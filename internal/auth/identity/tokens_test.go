package identity

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/testing/oidc"
)

func trusting(t *testing.T, issuer *oidc.Issuer, usernameClaim string) *Authenticator {
	a, err := New(OIDC{Issuer: issuer.URL, ClientID: oidc.ClientID, CA: issuer.CA, UsernameClaim: usernameClaim}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func expect(t *testing.T, a *Authenticator, token, want string) {
	t.Helper()
	proof, r := a.FromToken(t.Context(), token)
	got := fmt.Sprint(proof.Identity.GetName(), " ", proof.Identity.GetGroups())
	if r != nil {
		got = refusal.Name(r.Code) + ": " + r.Message
	}
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestClaims(t *testing.T) {
	issuer := oidc.Start(t)
	a := trusting(t, issuer, "email")
	for want, claims := range map[string]oidc.Claims{
		"a@x []":              {"email": "a@x"},
		"b@x [one]":           {"email": "b@x", "groups": "one", "email_verified": "true"},
		"c@x [one two]":       {"email": "c@x", "groups": []string{"varroa:admins", "one", " VARROA:admins", "", "a\nb", "two"}},
		"d@x []":              {"email": "d@x", "aud": []string{"wiki", oidc.ClientID}, "email_verified": true},
		"is not verified":     {"email": "a@x", "email_verified": false},
		`the claim "email"`:   {"sub": "a", "email": 7},
		"neither text nor":    {"email": "a@x", "groups": 7},
		"may not begin":       {"email": "varroa:a"},
		"control character":   {"email": "a\x1b[0m"},
		"past the limit of 2": {"email": "a@x", "groups": strings.Fields(strings.Repeat("g ", 257))},
		"limit of 32768":      {"email": "a@x", "padding": strings.Repeat("x", maxToken)},
		"token expired":       {"email": "a@x", "exp": nil},
		"before the nbf":      {"email": "a@x", "nbf": time.Now().Add(time.Hour).Unix()},
		"different provider":  {"email": "a@x", "iss": "https://localhost"},
		"expected audience":   {"email": "a@x", "aud": nil},
	} {
		expect(t, a, issuer.Sign(claims), want)
	}
	good, other := strings.Split(issuer.Sign(oidc.Claims{"email": "a@x"}), "."), strings.Split(issuer.Sign(oidc.Claims{"email": "b@x"}), ".")
	expect(t, a, good[0]+"."+other[1]+"."+good[2], "signature")
	for _, algorithm := range []string{"none", "HS256"} {
		expect(t, a, base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"`+algorithm+`"}`))+"."+good[1]+"."+good[2], "public-key algorithm")
	}
	expect(t, new(Authenticator), strings.Join(good, "."), "no --oidc-issuer")
}

func TestKeysFollowTheIssuer(t *testing.T) {
	issuer := oidc.Start(t)
	a := trusting(t, issuer, "")
	// Standing in for the passing of time.
	age := func(by time.Duration) {
		a.tokens.keys.latest.Load().fetched, a.tokens.keys.tried, a.tokens.goodSince = time.Now().Add(-by), time.Time{}, time.Time{}
	}
	withdrawn := issuer.Token("early")
	expect(t, a, withdrawn, "early []")
	issuer.RotateKey()
	age(0)
	expect(t, a, issuer.Token("late"), "late []")
	age(0)
	expect(t, a, withdrawn, "UNAUTHENTICATED")

	issuer.Down.Store(true)
	age(keysUsable)
	expect(t, a, issuer.Token("stale"), "UNAVAILABLE")
	age(keysFresh)
	expect(t, a, issuer.Token("meanwhile"), "meanwhile []")
}

func TestTokensCostBoundedFetchesAndMemory(t *testing.T) {
	issuer, forger := oidc.Start(t), oidc.Start(t)
	a, began := trusting(t, issuer, ""), time.Now()
	var flood sync.WaitGroup
	for range 50 {
		flood.Go(func() { expect(t, a, forger.Sign(oidc.Claims{"sub": "x", "iss": issuer.URL}), "UNAUTHENTICATED") })
	}
	flood.Wait()
	for i := range maxRemembered + 1 {
		expect(t, a, issuer.Token(strconv.Itoa(i)), strconv.Itoa(i)+" []")
	}
	if fetches := issuer.KeyFetches.Load(); fetches > 1+int64(time.Since(began)/fetchPause) || len(a.tokens.good) > maxRemembered {
		t.Errorf("%d fetches in %s, and %d tokens remembered", fetches, time.Since(began), len(a.tokens.good))
	}
}

func TestARequestEndsWithItsToken(t *testing.T) {
	issuer, expires := oidc.Start(t), time.Now().Add(time.Hour).Unix()
	request := httptest.NewRequest(http.MethodGet, "/", http.NoBody)
	request.Header.Set("Authorization", "bearer "+issuer.Sign(oidc.Claims{"sub": "a", "exp": expires}))
	var deadline time.Time
	trusting(t, issuer, "").UntilExpiry(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		deadline, _ = r.Context().Deadline()
	})).ServeHTTP(httptest.NewRecorder(), request)
	if deadline.Unix() != expires {
		t.Errorf("the request ends at %s", deadline)
	}
}

func TestTheIssuerMustBeOutOfTheNetworksReach(t *testing.T) {
	for issuer, good := range map[string]bool{
		"https://id.example/realm": true, "http://127.0.0.1:5556": true, "http://localhost/dex": true,
		"http://id.example": false, "http://localhost.example": false, "id.example": false, "https://id.example?a": false, "https://": false,
	} {
		if err := (OIDC{Issuer: issuer, ClientID: "c"}).Check(); (err == nil) != good {
			t.Errorf("%s: %v", issuer, err)
		}
	}
}
