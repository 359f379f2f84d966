package limits

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestSummaryIsOneLineCutBetweenCharacters(t *testing.T) {
	for text, want := range map[string]string{
		"\n  released 1.4\r\nsecond": "released 1.4", "a\tb\x1b[0m": "a b [0m", " \n ": "", "a\u2028b": "a", "\xffa": "\uFFFDa",
		strings.Repeat("x", 512): strings.Repeat("x", 512), strings.Repeat("€", 200): strings.Repeat("€", 170),
	} {
		if got := Summary(text); got != want {
			t.Errorf("Summary(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzSummary(f *testing.F) {
	f.Add("a\r\nb")
	f.Add(strings.Repeat("é", 300))
	f.Fuzz(func(t *testing.T, text string) {
		got := Summary(text)
		if len(got) > 512 || !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || Summary(got) != got {
			t.Errorf("Summary(%q) = %q", text, got)
		}
	})
}

func TestRunLimitsAreNamed(t *testing.T) {
	parameters := func(n, size int) (all []*pb.Parameter) {
		for i := range n {
			all = append(all, &pb.Parameter{Name: fmt.Sprintf("%03d", i), Value: strings.Repeat("\n", size-3)})
		}
		return all
	}
	file := func(path string) *pb.Artifact { return &pb.Artifact{Path: path, Sha256: strings.Repeat("0a", 32)} }
	triggers := func(n, producers int) (all []*pb.UpstreamTrigger) {
		for i := range n {
			all = append(all, &pb.UpstreamTrigger{Tenant: "t", Job: fmt.Sprint(i), UpstreamTenant: "u", UpstreamJob: fmt.Sprint(i % producers)})
		}
		return all
	}
	for i, c := range []struct {
		got  *pb.Refusal
		want string
	}{
		{CheckParameters(parameters(256, 256)), ""},
		{CheckParameters(parameters(257, 3)), "limit is 256"},
		{CheckParameters(parameters(1, 65537)), "limit is 65536"},
		{CheckParameters(append(parameters(1, 3), parameters(1, 3)...)), "twice"},
		{CheckParameters([]*pb.Parameter{{Name: "a", Value: "\x00"}}), "not UTF-8 text"},
		{CheckParameters([]*pb.Parameter{nil}), "is empty"},
		{CheckArtifacts(file("dist/app 1.tar.gz"), file(strings.Repeat("x", 1024))), ""},
		{CheckArtifacts(file(strings.Repeat("x", 1025))), "limit is 1024"},
		{CheckArtifacts(file("/etc/passwd")), "absolute"},
		{CheckArtifacts(file(`a\..\..\b`)), `".."`},
		{CheckArtifacts(file("a"), file("a")), "twice"},
		{CheckArtifacts(&pb.Artifact{Path: "a", Sha256: strings.Repeat("0/", 32) + "0"}), "SHA-256"},
		{CheckArtifacts(&pb.Artifact{Path: "a", Sha256: "0" + strings.Repeat("/", 62) + "0"}), "SHA-256"},
		{CheckArtifacts(make([]*pb.Artifact, 1001)...), "limit is 1000"},
		{CheckSchedules(triggers(10_000, 10)), ""},
		{CheckSchedules(triggers(10_001, 100)), "limit is 10000"},
		{CheckSchedules(triggers(1001, 1)), "limit of 1000"},
		{CheckSchedules(append(triggers(1, 1), triggers(1, 1)...)), "a job may have one"},
		{CheckSchedules([]*pb.UpstreamTrigger{{Tenant: "t", Job: "j", UpstreamTenant: "u", UpstreamJob: "p", Result: pb.RunResult_RUN_RESULT_ABORTED}}), "SUCCESS, UNSTABLE or FAILURE"},
	} {
		if (c.got == nil) != (c.want == "") || !strings.Contains(c.got.GetMessage(), c.want) {
			t.Errorf("case %d: got %v, want %q", i, c.got, c.want)
		}
	}
}
