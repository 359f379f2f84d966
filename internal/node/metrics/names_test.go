package metrics_test

import (
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

func TestANodeServesEachMetricThatIsNamedAndEachIsDocumented(t *testing.T) {
	t.Parallel()
	nodes := cluster.NewSecure(t, 1).StartAll()
	_, err := nodes.Client(client.Config{}).Apply(t.Context(), teamWithPool())
	must(t, err)
	var got samples
	cluster.Eventually(t, func() (err error) {
		got, err = scrape(nodes.PKI.Anonymous().HTTP(), "https://"+nodes.Nodes[0].HTTPAddress())
		if err == nil && got[membersOfRigs("free")] == 0 {
			return errors.New("the pool has no series")
		}
		return err
	})
	if left := time.Until(time.Unix(int64(got["varroa_certificate_expiry_timestamp_seconds"]), 0)); left < time.Hour {
		t.Errorf("a new certificate has %s left", left)
	}
	metric := regexp.MustCompile(`\b(varroa|go)_[a-z_]+`)
	series := strings.Join(slices.Collect(maps.Keys(got)), "\n")
	served := metric.FindAllString(series, -1)
	family := func(name string) string { return regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "") }
	read := func(path string) string {
		text, err := os.ReadFile("../../../" + path)
		must(t, err)
		return string(text)
	}

	for _, path := range []string{"deploy/chart/files/alerts.yaml", "deploy/chart/files/dashboard.json", "deploy/testdata/alerts_test.yaml"} {
		text := strings.ReplaceAll(read(path), `\"`, `"`)
		named := metric.FindAllString(text, -1)
		if len(named) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range named {
			if !slices.Contains(served, name) {
				t.Errorf("%s names %s, which no node serves", path, name)
			}
		}
		// Prometheus adds the other labels.
		for _, matcher := range regexp.MustCompile(`\b(\w+)="\w+"`).FindAllStringSubmatch(text, -1) {
			if !slices.Contains([]string{"job", "instance", "alertname", "alertstate"}, matcher[1]) && !strings.Contains(series, matcher[0]) {
				t.Errorf("%s asks for %s, which no series has", path, matcher[0])
			}
		}
	}

	documented := metric.FindAllString(read("docs/reference/metrics.md"), -1)
	for _, name := range served {
		if strings.HasPrefix(name, "varroa_") && !slices.Contains(documented, family(name)) {
			t.Errorf("docs/reference/metrics.md lacks %s", name)
		}
	}
	for _, name := range documented {
		if !slices.Contains(served, name) && !slices.Contains(served, name+"_count") {
			t.Errorf("docs/reference/metrics.md names %s, which no node serves", name)
		}
	}
}
