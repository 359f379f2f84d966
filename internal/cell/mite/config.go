package mite

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/pflag"

	"github.com/varroa-fleet/recorder/internal/cell/budget"
	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/cell/mite/casc"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Config says which cell a mite serves, and how.
type Config struct {
	Cell, Instance string
	// Listen is a loopback address.
	Listen    string
	TokenFile string
	// Budgets come from their variables, and have no flags.
	Budgets budget.Budgets
	Builds  builds.Config
	Casc    casc.Config
}

// AddFlags registers the flags that set c.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Cell, "cell", "", "the cell's `name`, as in its Placement")
	flags.StringVar(&c.Instance, "instance", "", "the `UID` of the cell's pod")
	flags.StringVar(&c.Listen, "listen", "127.0.0.1:7480", "the loopback `address` of the API that builds call")
	flags.StringVar(&c.TokenFile, "token-file", "", "the `file` with the API's bearer token; a fresh one is written if it is absent")
	c.Builds.AddFlags(flags)
	c.Casc.AddFlags(flags)
}

// Validate names the flags that are missing or wrong.
func (c *Config) Validate() error {
	host, _, err := net.SplitHostPort(c.Listen)
	switch {
	case c.Cell == "":
		return errors.New("--cell is required: the name of the cell's Placement")
	case c.Instance == "":
		return errors.New("--instance is required: the UID of the cell's pod, or any name that is new at each start of the cell")
	case c.TokenFile == "":
		return errors.New("--token-file is required: a path that the cell's builds can read")
	case err != nil:
		return fmt.Errorf("--listen: %w", err)
	case host != "localhost" && !net.ParseIP(host).IsLoopback():
		return fmt.Errorf("--listen %s is not a loopback address; the API is plain HTTP, and only for the cell's own pod", c.Listen)
	}
	if r := limits.CheckCaller(&pb.Caller{Cell: c.Cell, Instance: c.Instance}); r != nil {
		return errors.New(r.Message)
	}
	roles := c.roles()
	return errors.Join(c.Builds.Validate(), roles.Validate())
}

// roles returns Casc with the mite's Jenkins user. A mite that never calls Jenkins needs none.
func (c *Config) roles() casc.Config {
	roles := c.Casc
	roles.JenkinsURL = c.Builds.JenkinsURL
	if roles.MiteUser = c.Builds.JenkinsUser; roles.MiteUser == "" && c.Builds.JenkinsURL == "" {
		roles.MiteUser = jenkinsrbac.DefaultMiteUser
	}
	return roles
}
