package budget_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/budget"
)

const (
	connect = "VARROA_CROSSTENANT_CONNECT_TIMEOUT_MS"
	read    = "VARROA_CROSSTENANT_READ_TIMEOUT_MS"
	mite    = "VARROA_CROSSTENANT_MITE_TIMEOUT_MS"
	gateway = "VARROA_CROSSTENANT_GATEWAY_TIMEOUT_MS"
)

type env map[string]string

func (e env) budgets() (b budget.Budgets, warnings []string, err error) {
	var log strings.Builder
	b, err = budget.FromEnv(func(name string) string { return e[name] }, slog.New(slog.NewTextHandler(&log, nil)))
	return b, strings.FieldsFunc(log.String(), func(r rune) bool { return r == '\n' }), err
}

func ms(connect, read, mite, gateway int) budget.Budgets {
	d := func(n int) time.Duration { return time.Duration(n) * time.Millisecond }
	return budget.Budgets{Connect: d(connect), Read: d(read), Mite: d(mite), Gateway: d(gateway)}
}

func TestBudgetsAndWarnings(t *testing.T) {
	for name, c := range map[string]struct {
		env      env
		want     budget.Budgets
		warnings []string
	}{
		"defaults":          {nil, ms(1000, 10000, 9000, 8500), nil},
		"all set":           {env{connect: "200", read: " 4000\r\n", mite: "3000", gateway: "2500"}, ms(200, 4000, 3000, 2500), nil},
		"at the cap":        {env{mite: "9000"}, ms(1000, 10000, 9000, 8500), nil},
		"just past the cap": {env{mite: "9001"}, ms(1000, 10000, 9000, 8500), []string{"at most 9000 ms"}},
		"past read as well": {env{mite: "60000"}, ms(1000, 10000, 9000, 8500), []string{"at most 9000 ms"}},
		"gateway as long":   {env{gateway: "9000"}, ms(1000, 10000, 9000, 9000), []string{"inner=" + gateway}},
		"mite as long":      {env{read: "9000"}, ms(1000, 9000, 9000, 8500), []string{"inner=" + mite}},
		"connect as long":   {env{connect: "10000"}, ms(10000, 10000, 9000, 8500), []string{"inner=" + connect}},
		"gateway past the cap": {
			env{read: "30000", mite: "20000", gateway: "15000"}, ms(1000, 30000, 9000, 15000), []string{"at most 9000 ms", "inner=" + gateway},
		},
	} {
		got, warnings, err := c.env.budgets()
		if err != nil || got != c.want || len(warnings) != len(c.warnings) {
			t.Errorf("%s: got %+v, %q, %v; want %+v, %q", name, got, warnings, err, c.want, c.warnings)
			continue
		}
		for i, want := range c.warnings {
			if !strings.Contains(warnings[i], want) || !strings.Contains(warnings[i], "level=WARN") {
				t.Errorf("%s: the warning %q lacks %q", name, warnings[i], want)
			}
		}
	}
}

func TestBadValuesNameTheirVariable(t *testing.T) {
	for _, variable := range []string{connect, read, mite, gateway} {
		for _, value := range []string{"0", "-1", "9s", "1.5", "3600001", "99999999999999999999"} {
			if _, _, err := (env{variable: value}).budgets(); err == nil || !strings.Contains(err.Error(), variable) {
				t.Errorf("%s=%s gave %v", variable, value, err)
			}
		}
	}
}
