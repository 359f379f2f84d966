//go:build upgrade

package upgrade

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/object"
)

// objects has one of each kind, but for the Placement, which a test adds if it runs a cell.
const objects = "testdata/objects.yaml"

// fill stores a row of every sort, and enough of them for the log to have been cut.
func (f *fleet) fill(v version) {
	f.t.Helper()
	f.contendAs(v)
	for len(snapshotsOf(f.Nodes[0])) < 2 {
		f.advance()
	}
	f.finish()
	f.holdAsCell()
	for _, line := range []string{
		"apply -f " + objects,
		"locks acquire db,cache --run first --ttl 1h --shared --note migration",
		"locks acquire deploy-prod --owner platform --run stuck --ttl 1h",
		"runs interrupt stuck",
		"locks freeze payments/window --reason audit",
		"runs build release --owner platform --param version=1.4.0 --key first --no-wait",
	} {
		f.ctl(v, strings.Fields(line)...).succeeds()
	}
}

// records is what the release's varroactl shows, by its command line.
type records map[string]string

func (f *fleet) records() records {
	f.t.Helper()
	shown := records{}
	for _, line := range []string{
		"locks list", "locks history deploy-prod --owner platform", "runs list --owner platform", "jobs list --owner platform",
		"audit list --target payments/window", "get team", "get placement", "get varroarole", "get varroarolebinding",
		"get jenkinsrolebinding",
		"get jenkinsrole builder", // the built-in ones are those of the leader's program
	} {
		shown[line] = f.ctl(released, append(strings.Fields(line), "-o", "json")...).succeeds()
	}
	return shown
}

// expectWhole requires the same records, and that the counters and the memory of requests go on.
func (f *fleet) expectWhole(want records) {
	f.t.Helper()
	for line, got := range f.records() {
		if got != want[line] {
			f.t.Fatalf("%q shows\n%s\nand showed\n%s", line, got, want[line])
		}
	}
	f.ctl(released, "cluster", "resume").succeeds()
	for key, number := range map[string]uint64{"first": 1, "second": 2} {
		line := "runs build release --owner platform --param version=1.4.0 --no-wait -o json --key " + key
		if got := decode[struct{ BuildNumber uint64 }](f.ctl(released, strings.Fields(line)...)); got.BuildNumber != number {
			f.t.Fatalf("the key %q gave build %d, want %d", key, got.BuildNumber, number)
		}
	}
	last := f.ExpectLock("platform", "deploy-prod", "releasing stuck")[0].Token
	if token := f.acquire(released, "fresh"); token <= last {
		f.t.Fatalf("token %d came after %d", token, last)
	}
}

func (f *fleet) backup(v version) (path string) {
	f.t.Helper()
	path = filepath.Join(f.t.TempDir(), "backup")
	f.ctl(v, "backup", "save", path).succeeds()
	return path
}

// restore starts a version's restore into the first node's directory.
func (f *fleet) restore(v version, backup, logStore string) *command {
	n := f.Nodes[0]
	return run(f.t, v.path("varroad"), "restore", backup, "--id", n.ID, "--data-dir", n.Dir, "--log-store", logStore)
}

func TestWhatTheReleaseWroteOpensWhole(t *testing.T) {
	onBothLogStores(t, func(t *testing.T, logStore string) {
		single := layout{nodes: 1, logStore: logStore}
		source := found(t, released, single)
		source.fill(released)
		want, backup := source.records(), source.backup(released)
		source.Nodes[0].Kill()

		for name, prepare := range map[string]func(f *fleet, dir string){
			"directory": func(f *fleet, dir string) { ok(f.t, os.CopyFS(dir, os.DirFS(source.Nodes[0].Dir))) },
			"snapshot and log": func(f *fleet, dir string) {
				ok(f.t, os.CopyFS(dir, os.DirFS(source.Nodes[0].Dir)))
				ok(f.t, os.Remove(filepath.Join(dir, "state.db")))
			},
			"backup": func(f *fleet, _ string) { f.restore(current, backup, logStore).succeeds() },
		} {
			t.Run(name, func(t *testing.T) {
				f := newFleet(t, single)
				prepare(f, f.Nodes[0].Dir)
				f.start(f.Nodes[0], current)
				f.awaitRise()
				f.expectWhole(want)
				if role := f.ctl(current, "get", "jenkinsrole", object.MiteRole, "-o", "json").succeeds(); !strings.Contains(role, "Item.Cancel") {
					t.Fatalf("the mite's role is still the release's, with which it cannot stop a build:\n%s", role)
				}
			})
		}
	})
}

func TestTheReleaseRestoresABackupUntilTheFormatRises(t *testing.T) {
	t.Parallel()
	single := layout{nodes: 1, logStore: "bolt"}
	source := found(t, released, single)
	source.replace(source.Nodes[0], current, holdBack...)
	source.fill(current)
	want, before := source.records(), source.backup(current)
	source.replace(source.Nodes[0], current)
	source.awaitRise()

	f := newFleet(t, single)
	f.restore(released, source.backup(current), single.logStore).exits(1, "format "+strconv.Itoa(int(newFormat)))
	f.restore(released, before, single.logStore).succeeds()
	f.start(f.Nodes[0], released)
	f.expectWhole(want)
}
