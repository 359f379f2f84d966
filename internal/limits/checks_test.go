package limits

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestLimitsAreTheDocumentedOnes(t *testing.T) {
	for name, pair := range map[string][2]int64{
		"object": {Object, 256 * 1024}, "apply": {Apply, 8 * 1024 * 1024}, "waiters": {Waiters, 10_000},
		"claims": {Claims, 200_000}, "page": {Page, 1000}, "slots": {Slots, 16}, "standbys": {Standbys, 8},
		"token": {Token, 9_007_199_254_740_992}, "default lease": {int64(DefaultLease.Seconds()), 30},
		"liveness": {int64(Liveness.Seconds()), 60}, "retention": {int64(Retention.Hours()) / 24, 365},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s is %d, want %d", name, pair[0], pair[1])
		}
	}
}

func TestChecks(t *testing.T) {
	const ok, name, argument = pb.Code_CODE_UNSPECIFIED, pb.Code_CODE_INVALID_NAME, pb.Code_CODE_INVALID_ARGUMENT
	x := func(n int) string { return strings.Repeat("x", n) }
	lock, caller := &pb.LockName{Name: "l"}, &pb.Caller{Tenant: "ns/controller"}
	job := func(path string) *pb.Refusal {
		return CheckGrant(&pb.CheckGrantRequest{Caller: caller, Target: &pb.CheckGrantRequest_Job{Job: path}})
	}
	rich := func(also, within int, limit uint32, note string) *pb.Refusal {
		return CheckAcquire(&pb.AcquireRequest{
			Caller: caller, Lock: lock, Run: "r", Limit: limit, Note: note,
			Also: slices.Repeat([]*pb.LockName{lock}, also), Within: slices.Repeat([]*pb.Hold{{Lock: lock, Run: "r", Token: 1}}, within),
		})
	}
	for what, c := range map[string]struct {
		got  *pb.Refusal
		code pb.Code
		says string
	}{
		"longest name":       {CheckLockName(x(253)), ok, ""},
		"name in any script": {CheckLockName("展開 prod*[é]\\"), ok, ""},
		"long name":          {CheckLockName(x(254)), name, "253"},
		"bytes count":        {CheckLockName(strings.Repeat("é", 127)), name, "254 bytes"},
		"empty name":         {CheckLockName(""), name, "empty"},
		"slash":              {CheckLockName("a/b"), name, "slash"},
		"not UTF-8":          {CheckLockName("a\xff"), name, "UTF-8"},
		"NUL":                {CheckLockName("a\x00"), name, "control"},
		"DEL":                {CheckLockName("a\x7f"), name, "control"},
		"C1 control":         {CheckLockName("a\u009b"), name, "control"},
		"shortest lease":     {CheckLease(time.Second), ok, ""},
		"longest lease":      {CheckLease(24 * time.Hour), ok, ""},
		"short lease":        {CheckLease(time.Second - 1), argument, "1s to 24h"},
		"long lease":         {CheckLease(24*time.Hour + 1), argument, "1s to 24h"},
		"text of two lines":  {CheckText("reason", "a\n"+x(1022)), ok, ""},
		"blank text":         {CheckText("reason", " \n"), argument, "reason is empty"},
		"long text":          {CheckText("reason", x(1025)), argument, "1024"},
		"text not UTF-8":     {CheckText("reason", "\xff"), argument, "UTF-8"},
		"no caller":          {CheckCaller(nil), ok, ""},
		"largest caller":     {CheckTenant(&pb.Caller{Tenant: x(253), Cell: x(253), Instance: x(253), Job: x(1024)}), ok, ""},
		"no tenant":          {CheckTenant(nil), argument, "tenant"},
		"long tenant":        {CheckTenant(&pb.Caller{Tenant: x(254)}), argument, "253"},
		"NUL in a cell":      {CheckCaller(&pb.Caller{Cell: "a\x00b"}), argument, "cell"},
		"NUL in an instance": {CheckCaller(&pb.Caller{Cell: "c", Instance: "a\x00b"}), argument, "instance"},
		"instance, no cell":  {CheckCaller(&pb.Caller{Instance: "i"}), argument, "name the cell"},
		"caller's long job":  {CheckCaller(&pb.Caller{Job: x(1025)}), argument, "1024"},
		"NUL in an owner":    {CheckLock(&pb.LockName{Owner: "a\x00", Name: "l"}), argument, "owner"},
		"hold":               {CheckHold(&pb.Hold{Lock: lock, Run: x(253), Token: 1}), ok, ""},
		"no hold":            {CheckHold(nil), name, "empty"},
		"no token":           {CheckHold(&pb.Hold{Lock: lock, Run: "r"}), argument, "token"},
		"acquire":            {CheckAcquire(&pb.AcquireRequest{Caller: caller, Lock: lock, Run: x(253)}), ok, ""},
		"long run":           {CheckAcquire(&pb.AcquireRequest{Caller: caller, Lock: lock, Run: x(254)}), argument, "run id"},
		"the name is first":  {CheckAcquire(&pb.AcquireRequest{}), name, "empty"},
		"largest acquire":    {rich(15, 64, 1000, x(512)), ok, ""},
		"17 locks":           {rich(16, 0, 0, ""), argument, "limit of 16"},
		"65 holds around":    {rich(0, 65, 0, ""), argument, "limit of 64"},
		"1001 holders":       {rich(0, 0, 1001, ""), argument, "1 to 1000"},
		"long note":          {rich(0, 0, 0, x(513)), argument, "512"},
		"escape in a note":   {rich(0, 0, 0, "\x1b[2J"), argument, "control"},
		"bad second lock":    {CheckAcquire(&pb.AcquireRequest{Lock: lock, Also: []*pb.LockName{{Name: "a/b"}}}), name, "slash"},
		"bad enclosing hold": {CheckAcquire(&pb.AcquireRequest{Caller: caller, Lock: lock, Run: "r", Within: []*pb.Hold{{Lock: lock}}}), argument, "run id"},
		"no filter":          {CheckFilter("", ""), ok, ""},
		"bad filter":         {CheckFilter("", "a/b"), name, "slash"},
		"longest job":        {job("a/" + x(1022)), ok, ""},
		"long job":           {job(x(1025)), argument, "1024"},
		"grant of nothing":   {CheckGrant(&pb.CheckGrantRequest{Caller: caller}), argument, "either"},
		"grant of bad lock":  {CheckGrant(&pb.CheckGrantRequest{Target: &pb.CheckGrantRequest_Lock{Lock: "a/b"}}), name, "slash"},
	} {
		if c.got.GetCode() != c.code || !strings.Contains(c.got.GetMessage(), c.says) {
			t.Errorf("%s: got %v, want %s with %q", what, c.got, c.code, c.says)
		}
	}
}

func FuzzCheckLockName(f *testing.F) {
	for _, name := range []string{"deploy", "", "a/b", "\x1b[2J", "é\xff", "\u0085/"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		valid := len(name) >= 1 && len(name) <= 253 && utf8.ValidString(name)
		for _, r := range name {
			valid = valid && r != '/' && r >= 0x20 && (r < 0x7f || r > 0x9f)
		}
		r := CheckLockName(name)
		if (r == nil) != valid || strings.ContainsFunc(r.GetMessage(), unicode.IsControl) {
			t.Errorf("%q (valid: %t) gave %q", name, valid, r.GetMessage())
		}
	})
}
