// Package casc keeps the role-strategy configuration of a cell's Jenkins the same as the roles that
// the recorder holds. It writes JCasC files, and asks Jenkins to reload them.
package casc

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
)

// Config says which files the mite manages.
type Config struct {
	// File is the JCasC file that holds the roles. Without one, Run does nothing.
	File string
	// Interval is how often the files and the roles in Jenkins are checked for edits.
	Interval time.Duration
	// BuildUser, if set, begins the names of the users that builds run as. They get roles too.
	BuildUser string
	// MiteUser is the mite's own account in Jenkins. These have no flags here: set them from --jenkins-user
	// and --jenkins-url. Without a URL, Jenkins is never called.
	MiteUser, JenkinsURL string
}

// AddFlags registers --casc-file, --casc-interval and --jenkins-build-user.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.File, "casc-file", "", "JCasC `file` to keep this controller's roles in; the YAML files beside and below it "+
		"lose their authorizationStrategy, and their originals are kept as *.orig")
	flags.DurationVar(&c.Interval, "casc-interval", 5*time.Minute, "how often to look for edits of the roles, and undo them")
	flags.StringVar(&c.BuildUser, "jenkins-build-user", "", "also write the roles of the users that builds run as: "+
		"NAME-TEAM for each Team's folder, and `NAME` for the other jobs")
}

// Validate names the flags that are missing or at odds.
func (c *Config) Validate() error {
	switch {
	case c.File == "" && c.BuildUser != "":
		return errors.New("--jenkins-build-user needs --casc-file, where its roles are written")
	case c.File == "":
		return nil
	case !isYAML(c.File):
		return errors.New("--casc-file must end in .yaml or .yml, or JCasC would not read it")
	case inHiddenPath(c.File):
		return errors.New("--casc-file has a part that begins with a dot, so JCasC would skip it; choose another path")
	case c.Interval <= 0:
		return errors.New("--casc-interval must be more than 0")
	case c.MiteUser == "":
		return errors.New("--casc-file needs --jenkins-user, or the roles would lock the mite out of Jenkins")
	}
	if err := jenkinsrbac.CheckMiteUser(c.MiteUser); err != nil {
		return fmt.Errorf("--jenkins-user: %w", err)
	}
	if err := jenkinsrbac.CheckBuildUser(c.BuildUser, c.MiteUser); err != nil && c.BuildUser != "" {
		return fmt.Errorf("--jenkins-build-user: %w", err)
	}
	return nil
}
