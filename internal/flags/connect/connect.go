// Package connect holds the flags with which a program reaches the recorder.
package connect

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
)

// Options says where the recorder is, and how to prove who is calling.
type Options struct {
	Endpoints []string
	// Insecure allows plain text beyond loopback. It never weakens TLS, if that is set up.
	Insecure bool
	TLS      certs.Files
}

// AddFlags adds --endpoints, --insecure and the --tls flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.Endpoints, "endpoints", o.Endpoints, "the gRPC `addresses` of nodes or gateways; one live one is enough")
	flags.BoolVar(&o.Insecure, "insecure", false, "allow plain text to addresses other than loopback")
	o.TLS.AddFlags(flags)
}

// Open returns a client with cfg's other settings. It follows changes to the TLS files. A program
// that has opened those itself passes cfg.TLS.
func (o *Options) Open(cfg client.Config) (*client.Client, error) {
	if len(o.Endpoints) == 0 {
		return nil, errors.New("--endpoints is required")
	}
	cfg.Endpoints, cfg.Insecure = o.Endpoints, o.Insecure
	if cfg.TLS == nil && (o.TLS.Given() || cfg.Token != nil) {
		source, err := o.TLS.Open()
		if err != nil {
			return nil, err
		}
		cfg.TLS = source.Client()
	}
	return client.New(cfg)
}
