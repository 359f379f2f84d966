//go:build linux

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/chaos/internal/job"
	"github.com/varroa-fleet/recorder/chaos/internal/suite"
)

func TestMain(m *testing.M) {
	if job.Called() {
		os.Exit(job.Main())
	}
	m.Run()
}

func TestAShortRunThroughProxiesFindsNoViolation(t *testing.T) {
	out, err := os.MkdirTemp("", "varroa-chaos-") // stays if the test fails
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	// This seed kills a leader within a chore, and a mite as it stops a build. The disasters are left to longer runs.
	args := []string{"-seed=533", "-duration=20s", "-network=proxies", "-disasters=false", "-out", out}
	if status := run(t.Context(), args, &output, &output); status != 0 {
		t.Fatalf("status %d:\n%s", status, &output)
	}
	t.Log(&output)
	copies, _ := filepath.Glob(filepath.Join(out, "*", "summary.json"))
	if len(copies) != 1 {
		t.Fatalf("the summaries are %q", copies)
	}
	data, err := os.ReadFile(copies[0])
	if err != nil {
		t.Fatal(err)
	}
	var s suite.Summary
	if err := json.Unmarshal(data, &s); err != nil {
		t.Fatal(err)
	}
	if s.Operations == 0 || len(s.Faults) == 0 || s.Comparisons < 3 || s.Triggers.Finished == 0 {
		t.Fatalf("the run showed nothing: %s", data)
	}
	if err := os.RemoveAll(out); err != nil {
		t.Error(err)
	}
}

func TestBadArgumentsAreRefusedWithTheChoices(t *testing.T) {
	for arg, want := range map[string]string{
		"-faults=kill,meteor": `no fault "meteor"; the choices are all, isolate-leader`,
		"-faults=":            `no fault ""`,
		"-mutants=zombie":     `no mutant "zombie"; the choices are all, read-without-quorum`,
		"-log=paper":          "the choices are bolt, wal",
		"-network=pigeon":     "the choices are auto, namespaces, proxies",
		"-duration=0s":        "such as 90s",
		"-clients=2":          "from 3 to 1000 clients",
		"-budget=2000":        "from 1 to 4, or 0",
		"-seed=-1":            "-seed",
		"now":                 `unexpected argument "now"`,
	} {
		var output strings.Builder
		if status := run(t.Context(), []string{arg}, &output, &output); status != statusNoVerdict || !strings.Contains(output.String(), want) {
			t.Errorf("%s: status %d and %q, want %d and %q", arg, status, &output, statusNoVerdict, want)
		}
	}
}
