//go:build kube

package operator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	"github.com/varroa-fleet/recorder/client"
	testcluster "github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func expect[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func contains(text, want string) error {
	if !strings.Contains(text, want) {
		return fmt.Errorf("%q lacks %q", text[max(0, len(text)-500):], want)
	}
	return nil
}

func (r rig) eventually(check func() error) {
	r.t.Helper()
	testcluster.Eventually(r.t, check)
}

func (r rig) must(err error) {
	r.t.Helper()
	r.core.must(err)
}

// awaitReady waits for the Ready condition of an object's current generation.
func (r rig) awaitReady(kind pb.Kind, name, want, message string) {
	r.t.Helper()
	r.eventually(func() error {
		u, err := r.core.get(kind, name)
		c := meta.FindStatusCondition(statusOf(u).Conditions, "Ready")
		if err != nil || c == nil {
			return errors.Join(err, fmt.Errorf("%s has no condition", name))
		}
		return errors.Join(expect(string(c.Status)+" "+c.Reason, want), contains(c.Message, message), expect(c.ObservedGeneration, u.GetGeneration()))
	})
}

// awaitHives waits for entries such as "eu federated Federated", in Kubernetes and in the recorder.
func (r rig) awaitHives(kind pb.Kind, name string, want ...string) (s status) {
	r.t.Helper()
	r.eventually(func() error {
		u, err := r.core.get(kind, name)
		if err != nil {
			return err
		}
		s = statusOf(u)
		var got []string
		for _, e := range s.Federation {
			got = append(got, e.Cluster+" "+e.State+" "+e.Reason)
		}
		if err := expect(strings.Join(got, ", "), strings.Join(want, ", ")); err != nil {
			return fmt.Errorf("%s: %w: %v", name, err, s.Federation)
		}
		if kind == bindings && s.ObservedGeneration != u.GetGeneration() {
			return fmt.Errorf("%s has observed generation %d of %d", name, s.ObservedGeneration, u.GetGeneration())
		}
		held, err := r.admin.Object(context.Background(), kind, name)
		if err == nil && !proto.Equal(held.Status, s.federation()) && held.Status.SizeVT()+s.federation().SizeVT() > 0 {
			return fmt.Errorf("the recorder has the status %v, want %v", held.Status, s.federation())
		}
		return err
	})
	return s
}

func (r rig) awaitDeleted(kind pb.Kind, name string) {
	r.t.Helper()
	r.eventually(func() error {
		_, err := r.admin.Object(context.Background(), kind, name)
		return expect(errors.Is(err, client.ErrNotFound), true)
	})
}

func (r rig) awaitLog(text string) {
	r.t.Helper()
	r.eventually(func() error { return contains(r.operator.Log(), text) })
}

// awaitPasses waits until each loop has begun and ended at least one more pass, for each hive.
func (r rig) awaitPasses() {
	r.t.Helper()
	for loop, passes := range map[string]float64{"mirror": 2, "status": 2, "federation": 6} {
		series := `controller_runtime_reconcile_total{controller="` + loop + `"`
		start := r.operatorMetric(series)
		r.eventually(func() error { return expect(r.operatorMetric(series) >= start+passes, true) })
	}
}

func fetch(c *http.Client, url string) (string, error) {
	response, err := c.Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), errors.Join(err, expect(response.StatusCode, http.StatusOK))
}

// sum adds up the series that match a regular expression.
func sum(metrics, series string) (total float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+series+`.* (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		value, _ := strconv.ParseFloat(match[1], 64)
		total += value
	}
	return total
}

func (r rig) operatorMetric(prefix string) float64 {
	r.t.Helper()
	var metrics string
	r.eventually(func() (err error) {
		metrics, err = fetch(http.DefaultClient, "http://"+r.operator.metrics+"/metrics")
		return err
	})
	return sum(metrics, regexp.QuoteMeta(prefix))
}

// writes is how many writes of Varroa's kinds the server has been sent, whatever came of them.
func (s site) writes() float64 {
	s.t.Helper()
	c, err := rest.HTTPClientFor(s.Config)
	s.must(err)
	metrics, err := fetch(c, s.Config.Host+"/metrics")
	s.must(err)
	return sum(metrics, `apiserver_request_total\{.*group="varroa.dev".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)"`)
}
