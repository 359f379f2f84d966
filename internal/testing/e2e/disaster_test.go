package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
)

// backup saves a backup, checks the summary against the file, and returns its path.
func (f *fleet) backup() string {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "recorder.backup")
	summary := decode[struct {
		SHA256 string
		Size   int
	}](f.varroactl("backup", "save", path, "-o", "json").exits(0))
	data, err := os.ReadFile(path)
	f.ok(err)
	if summary.SHA256 != fmt.Sprintf("%x", sha256.Sum256(data)) || summary.Size != len(data) {
		f.t.Fatalf("the summary %+v does not fit the file", summary)
	}
	return path
}

// resumeSeeded starts a restored or recovered cluster. It must have the records, and grant nothing
// until it is resumed, and then only tokens above last.
func (f *fleet) resumeSeeded(kept *records, last uint64) {
	f.t.Helper()
	f.startAll()
	f.expectVoters("n1 n2 n3")
	kept.check()
	// The pause is part of the state, and outlasts a leader.
	f.varroactl("cluster", "transfer").exits(0)
	if !f.status().Paused {
		f.t.Fatal("the status does not show the pause")
	}
	f.varroactl("locks", "acquire", "fresh", "--run", "early", "--timeout", "0").exits(1, "NOT_READY", "cluster resume")
	f.release(f.plain(f.Leader()), releaseOf(kept.holder, kept.token), true)
	f.ExpectLock(f.tenant, "deploy", "waiting first", "waiting second")

	f.varroactl("cluster", "resume").exits(0, "may be missing")
	f.above(f.ExpectLock(f.tenant, "deploy", "held first", "waiting second")[0].Token, last)
	f.above(f.acquire("fresh", "fresh"), last)
	f.verify(3)
}

func TestBackupAndRestore(t *testing.T) {
	onBothLogStores(t, func(t *testing.T, store string) {
		f := own(t, 3, "--log-store", store)
		kept, before := f.record(), f.status()
		work := newFleet(t, f.Cluster).contend()
		file := f.backup()
		work.advance()
		work.stop()
		last := f.acquire("newer", "newer")
		for _, n := range f.Nodes {
			n.Wipe()
		}
		f.varroad("restore", file, "--data-dir", f.Nodes[0].Dir, "--id", "n1", "--log-store", store).
			exits(0, "may be missing", "varroactl cluster resume", "--min-token")
		f.resumeSeeded(kept, last)
		if f.status().ClusterID == before.ClusterID {
			t.Error("the restored cluster has the old one's id, and would take its nodes back")
		}
	})
}

func TestRecoveryFromOneSurvivor(t *testing.T) {
	onBothLogStores(t, func(t *testing.T, store string) {
		f := own(t, 3, "--log-store", store, "--snapshot-bytes", "4KiB")
		kept := f.record()
		survivor := f.follower()
		f.verify(3)
		f.varroad("recover", "--data-dir", survivor.Dir).exits(1, "in use")
		survivor.Kill()
		last := f.acquire("newer", "newer")
		for _, n := range f.Others(survivor) {
			n.Wipe()
		}
		f.varroad("recover", "--data-dir", survivor.Dir).exits(0, "may be missing", "varroactl cluster resume", "--min-token")
		f.resumeSeeded(kept, last)
	})
}

func TestTokensRiseAfterTheLossOfAllDisks(t *testing.T) {
	f := own(t, 3)
	// A client that lives through it must get on with the new cluster too.
	c := f.client()
	lock := f.hold(c, "deploy", "holder")
	for _, n := range f.Nodes {
		n.Wipe()
	}
	f.startAll()
	f.above(f.nextToken(c), lock.Token())
	f.refused(lock.Renew(f.ctx), client.ErrLockLost)
}

// Each step's floor is a day further ahead of the clock, which is then behind the tokens issued.
func TestMinTokenCoversAClockThatIsBehind(t *testing.T) {
	f := own(t, 1)
	n, file := f.Nodes[0], f.backup()
	floor := uint64(time.Now().UnixMicro())
	raised := func() string {
		floor += uint64((24 * time.Hour).Microseconds())
		return strconv.FormatUint(floor, 10)
	}
	for _, step := range []func(){
		func() { n.Flags = []string{"--min-token", raised()} },
		func() { f.varroad("recover", "--data-dir", n.Dir, "--min-token", raised()).exits(0) },
		func() {
			f.varroad("restore", file, "--data-dir", n.Dir, "--id", n.ID, "--force", "--min-token", raised()).exits(0)
		},
		func() { n.Wipe(); n.Flags = []string{"--min-token", raised()} },
		func() { n.Flags = []string{"--min-token", "1"} },
	} {
		n.Stop()
		n.Flags = nil
		step()
		f.startAll()
		f.varroactl("cluster", "resume").exits(0)
		token := f.nextToken(f.client())
		f.above(token, floor)
		floor = token
	}
	f.varroad("recover", "--data-dir", n.Dir, "--min-token", strconv.Itoa(1<<53)).exits(2, "limit")
}

func TestADamagedBackupIsRefusedBeforeAnythingIsOverwritten(t *testing.T) {
	f := own(t, 1)
	n, kept, file := f.Nodes[0], f.record(), f.backup()
	restore := func(path string, flags ...string) *process {
		return f.varroad(append([]string{"restore", path, "--data-dir", n.Dir, "--id", n.ID}, flags...)...)
	}
	restore(file, "--force").exits(1, "in use")
	n.Stop()
	before := f.fingerprint(n.Dir)
	sound, err := os.ReadFile(file)
	f.ok(err)
	flipped := func(at int) []byte {
		data := bytes.Clone(sound)
		data[at] ^= 1
		return data
	}
	const altered = "cut short or altered"
	for _, tc := range []struct {
		data []byte
		says string
	}{
		{nil, altered},
		{sound[:len(sound)/2], altered},
		{sound[:len(sound)-1], altered},
		{append(bytes.Clone(sound), '\n'), altered},
		{flipped(len(sound) / 2), altered},
		{flipped(len(sound) - 1), altered},
		{flipped(0), "not a recorder backup"},
	} {
		path := filepath.Join(t.TempDir(), "damaged")
		f.ok(os.WriteFile(path, tc.data, 0o600))
		restore(path, "--force").exits(1, tc.says)
	}
	restore(file).exits(1, "--force")
	if after := f.fingerprint(n.Dir); !maps.Equal(after, before) {
		t.Fatalf("the data directory went from\n%x\nto\n%x", before, after)
	}
	f.startAll()
	kept.check()
}

func (f *fleet) fingerprint(dir string) map[string][sha256.Size]byte {
	f.t.Helper()
	sums := map[string][sha256.Size]byte{}
	f.ok(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		sums[path] = sha256.Sum256(data)
		return err
	}))
	return sums
}
