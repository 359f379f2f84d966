package web

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/web/strictjson"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A browser's session is its ID token, which every request has verified again. Scripts cannot read
// it, and it is cut into several cookies because one holds only 4 KiB.
const (
	sessionCookie = "__Host-varroa-"
	cookieBytes   = 3900
	maxCookies    = 5
)

func sessionToken(req *http.Request) string {
	var token strings.Builder
	for i := range maxCookies {
		cookie, err := req.Cookie(sessionCookie + strconv.Itoa(i))
		if err != nil {
			break
		}
		token.WriteString(cookie.Value)
	}
	return token.String()
}

// setSession ends the session if the token is empty.
func setSession(w http.ResponseWriter, token string) {
	for i := range maxCookies {
		cookie := &http.Cookie{Name: sessionCookie + strconv.Itoa(i), Path: "/", Secure: true, HttpOnly: true, SameSite: http.SameSiteStrictMode}
		cut := min(cookieBytes, len(token))
		if cookie.Value, token = token[:cut], token[cut:]; cut == 0 {
			cookie.MaxAge = -1
		}
		http.SetCookie(w, cookie)
	}
}

// startSession verifies a token, and has the browser keep it.
func (s *server) startSession(w http.ResponseWriter, req *http.Request, token string) *pb.Refusal {
	switch {
	case s.Auth == nil:
		return refusal.New(pb.Code_CODE_NOT_CONFIGURED, "this node runs with --insecure, and has no sign-in")
	case len(token) > maxCookies*cookieBytes:
		return refusal.Invalid("the token is past the limit of %d bytes; have the issuer list fewer groups", maxCookies*cookieBytes)
	}
	_, r := s.Auth.FromToken(req.Context(), token)
	if r == nil {
		setSession(w, token)
	}
	return r
}

// signInOptions tells the sign-in page what to offer.
type signInOptions struct {
	Tokens bool `json:"tokens"`
}

type pastedToken struct {
	Token string `json:"token"`
}

func (s *server) mountSignIn(mux *http.ServeMux) {
	mux.HandleFunc("GET /auth/options", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, signInOptions{Tokens: s.OIDC.Issuer != ""})
	})
	mux.HandleFunc("POST /auth/session", func(w http.ResponseWriter, req *http.Request) {
		body, ok := readBody(w, req)
		if !ok {
			return
		}
		pasted, r := strictjson.Decode[pastedToken](body)
		if r == nil {
			// A token that was copied from a terminal or a header has line breaks or a scheme.
			r = s.startSession(w, req, strings.TrimPrefix(strings.Join(strings.Fields(pasted.Token), ""), "Bearer"))
		}
		if r != nil {
			refuse(w, r)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
	mux.HandleFunc("DELETE /auth/session", func(w http.ResponseWriter, _ *http.Request) {
		setSession(w, "")
		w.WriteHeader(http.StatusNoContent)
	})
	mux.HandleFunc("GET /auth/login", redirecting(s.beginLogin))
	mux.HandleFunc("GET "+callbackPath, redirecting(s.finishLogin))
}
