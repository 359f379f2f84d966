package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// contentPolicy lets a page use only this node's files. With trusted types required and none
// allowed, the browser refuses to turn any string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guarded keeps other sites from using a browser against this one.
func (s *server) guarded(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")

		control := http.NewResponseController(w)
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // fails only on a closed connection
		if req.ContentLength != 0 {
			_ = control.SetReadDeadline(time.Now().Add(readTimeout))
		}

		switch host := hostOf(req.Host); {
		case s.Auth == nil && !s.answersTo(host):
			refuse(w, refusal.New(pb.Code_CODE_PERMISSION_DENIED,
				"with --insecure this node does not answer to the name %.253q; use its IP address, or add the name to --http-hosts", host))
		case origins.Check(req) != nil:
			refuse(w, refusal.New(pb.Code_CODE_PERMISSION_DENIED, "a page of another site sent this request; use this node's dashboard, or a client that is not a browser"))
		default:
			next.ServeHTTP(w, req)
		}
	})
}

func hostOf(authority string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: authority}).Hostname(), "."))
}

// answersTo stops DNS rebinding, where a site points its own name at this node to become the same
// origin. With TLS the certificate stops it.
func (s *server) answersTo(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(s.Hosts, func(known string) bool { return hostOf(known) == host })
}
