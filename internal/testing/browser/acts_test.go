package browser

import (
	"net/url"
	"strconv"
	"testing"

	"github.com/varroa-fleet/recorder/internal/web/webtest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// outdatedDialog keeps a dialog open while its hold ends, and a newer hold of the same run turns releasing.
func (d dashboard) outdatedDialog(t *testing.T, b tab) {
	cell, who := d.As("payments", "")
	lock := &pb.LockName{Owner: "platform", Name: "staging-dialog"}
	lapsedHold := func() *pb.Hold {
		request := &pb.AcquireRequest{Caller: who, Key: webtest.NewKey(), Lock: lock, Run: "build-7", TtlMs: 1000}
		token := must(cell.Acquire(t.Context(), request)).Token
		d.For(t).AwaitLock(lock.Owner, lock.Name, "releasing build-7")
		return &pb.Hold{Lock: lock, Run: "build-7", Token: token}
	}
	older := lapsedHold()
	b.visit("/locks/platform/staging-dialog")
	b.press(".stuck", "Force release platform/staging-dialog")
	b.keys("its agent is gone")

	must(cell.Release(t.Context(), &pb.ReleaseRequest{Caller: who, Key: webtest.NewKey(), Hold: older}))
	newer := lapsedHold()
	b.keys("\r")
	b.await("dialog", "CONFLICT", "Nothing was changed")
	d.For(t).ExpectLock(lock.Owner, lock.Name, "releasing build-7")

	b.press("dialog", "Cancel")
	b.await(claimsCard, strconv.FormatUint(newer.Token, 10))
	b.press(".stuck", "Force release platform/staging-dialog")
	b.keys("this one is gone too\r")
	b.await("body", "Released platform/staging-dialog", "This lock is free")
}

func TestBrowserInFormat1(t *testing.T) {
	d := dashboard{webtest.StartInsecure(t, 1, "--max-format=1")}
	b := newTab(t, d.URL(0))
	b.load("/pools")
	b.await("main", "There is no pool")
	b.load("/locks")
	d.outdatedDialog(t, b)

	d.Claim("payments", "holder", "platform", "staging-queue", "")
	d.Claim("payments", "twin", "platform", "staging-queue", "")
	d.Claim("platform", "single", "platform", "staging-queue", "")
	d.Claim("platform", "twin", "platform", "staging-queue", "")
	b.visit("/locks/platform/staging-queue")
	b.press("main", "Drop single from platform/staging-queue")
	b.keys("superseded\r")
	b.await(claimsCard, "twin", "!single")
	b.press("main", "Drop twin from platform/staging-queue")
	b.keys("superseded\r")
	b.await("dialog", "UPGRADE_PENDING")
	d.For(t).ExpectLock("platform", "staging-queue", "held holder", "waiting twin", "waiting twin")
}

func (d dashboard) twinWaiters(t *testing.T) {
	d.Claim("payments", "holder", "platform", "staging-twins", "")
	d.Claim("payments", "twin", "platform", "staging-twins", "")
	d.Claim("platform", "twin", "platform", "staging-twins", "")
	b := d.operator(t)
	b.visit("/locks/platform/staging-twins")
	b.press("main", "Drop twin from platform/staging-twins")
	b.await("dialog", "payments")
	b.keys("superseded\r")
	b.await("#toast", "Dropped run twin")
	if left := d.For(t).ExpectLock("platform", "staging-twins", "held holder", "waiting twin")[1]; left.Tenant != "platform" {
		t.Errorf("the wait of %s is left", left.Tenant)
	}
}

// oddName frees a lock whose name no one could type, beside the lock that the typed name would mean.
func (d dashboard) oddName(t *testing.T) {
	const odd, plain = "rig-* ", "rig-*"
	for _, name := range []string{odd, plain} {
		d.Claim("search", "odd", "search", name, "")
	}
	d.Interrupt("search", "odd")
	d.Claim("search", "next", "search", odd, "")
	b := d.operator(t)
	b.visit("/locks/search/" + url.PathEscape(odd))
	b.await(".stuck", `search/"rig-* " has been releasing`)
	b.press("main", "Freeze")
	b.keys("a drill\r")
	b.press("main", "Thaw search/"+odd)
	b.press("dialog", "Thaw")
	b.await("#toast", "Thawed")
	b.press("main", "Drop next from search/"+odd)
	b.keys("superseded\r")
	b.await("#toast", "Dropped")
	b.press(".stuck", "Force release search/"+odd)
	b.keys("its agent is gone\r")
	b.await("main", "This lock is free")
	d.For(t).ExpectLock("search", plain, "releasing odd")
}
