package envflag

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func apply(t *testing.T, env map[string]string, args ...string) (*pflag.FlagSet, error) {
	t.Helper()
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	flags.String("data-dir", "default", "")
	flags.StringSlice("join", []string{"default"}, "")
	flags.Int("port", 1, "")
	for _, name := range []string{"insecure", "help", "version"} {
		flags.Bool(name, false, "")
	}
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags, Apply(flags, func(name string) string { return env[name] })
}

func TestAFlagBeatsItsVariableWhichBeatsTheDefault(t *testing.T) {
	for _, c := range []struct {
		variable, value string
		args            []string
		flag, want      string
	}{
		{"VARROA_DATA_DIR", "env", nil, "data-dir", "env"},
		{"VARROA_DATA_DIR", "env", []string{"--data-dir="}, "data-dir", ""},
		{"VARROA_DATA_DIR", "", nil, "data-dir", "default"},
		{"VARROA_PORT", " 7\r\n", nil, "port", "7"},
		{"VARROA_PORT", "junk", []string{"--port=2"}, "port", "2"},
		{"VARROA_JOIN", "a,b", nil, "join", "[a,b]"},
		{"VARROA_JOIN", "a,b", []string{"--join=c"}, "join", "[c]"},
		{"VARROA_INSECURE", "true", []string{"--insecure=false"}, "insecure", "false"},
		{"VARROA_VERSION", "1.2.3", nil, "version", "false"},
		{"VARROA_HELP", "true", nil, "help", "false"},
	} {
		flags, err := apply(t, map[string]string{c.variable: c.value}, c.args...)
		if got := flags.Lookup(c.flag).Value.String(); err != nil || got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestEveryBadVariableIsNamed(t *testing.T) {
	_, err := apply(t, map[string]string{"VARROA_PORT": "x", "VARROA_INSECURE": "maybe"})
	if err == nil || !strings.Contains(err.Error(), "VARROA_PORT") || !strings.Contains(err.Error(), "VARROA_INSECURE") {
		t.Errorf("got %v", err)
	}
}
