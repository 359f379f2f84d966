package client

import (
	"crypto/tls"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/protocol/wire"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// LoadTLS returns a value for [Config.TLS] that reads PEM files, and takes up their changes for as
// long as it is in use. A change that is unsound is logged with log/slog, and the earlier files
// stay in use.
//
// A client with a token needs no certFile and keyFile. Without a caFile, the system's authorities
// are trusted.
func LoadTLS(certFile, keyFile, caFile string) (*tls.Config, error) {
	source, err := certs.Files{Cert: certFile, Key: keyFile, CA: caFile}.Open()
	if err != nil {
		return nil, err
	}
	return source.Client(), nil
}

// deniedError ends a session for want of trust on either side, which trying again will not mend.
type deniedError struct{ error }

// security returns the options of one connection. deny hears why it was not trusted.
func (cfg *Config) security(deny func(error)) (options []grpc.DialOption) {
	if cfg.TLS != nil {
		options = append(options, wire.TLS(cfg.TLS, func(err error) { deny(deniedError{err}) }))
	}
	if cfg.Token != nil {
		options = append(options, wire.Bearer(cfg.Token))
	}
	return options
}

// sessionError returns why a session's stream has ended.
func sessionError(err error) error {
	cause := errors.New(refusal.From(err).Message)
	if code := status.Code(err); code == codes.Unauthenticated || code == codes.PermissionDenied {
		return deniedError{cause}
	}
	return cause
}

// allDenied reports whether it is credentials that leave the client with no route. One endpoint's word
// is not enough while others may come back: its address may have passed to a stranger. r.mu must be
// held.
func (r *router) allDenied() bool {
	denied := 0
	for _, l := range r.links {
		if l.session != nil || !l.heard {
			return false
		}
		if l.denied {
			denied++
		}
	}
	return 2*denied > len(r.links) || denied > 0 && r.cluster == ""
}

// retryingDenial makes a refusal of credentials temporary, for work in the background. Renewed files or a
// fresh token may come in time to save a hold, or to withdraw a request.
func retryingDenial(r *pb.Refusal) *pb.Refusal {
	if r.GetCode() == pb.Code_CODE_UNAUTHENTICATED {
		return refusal.Unavailable("%s", newError(r).Error())
	}
	return r
}
