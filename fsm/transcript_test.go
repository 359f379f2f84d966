package fsm

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

var update = flag.Bool("update", false, "rewrite the outcomes in testdata")

// A transcript is lines of "command -> outcome; outcome". Outcomes may go on in further lines
// that begin with "->". A line that begins with "## " starts a story on a new cluster, and one with
// "#" is a comment. verbs_test.go has the commands.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			must(t, err)
			if rewritten := play(t, path, string(text)); *update {
				must(t, os.WriteFile(path, []byte(rewritten), 0o600))
			}
		})
	}
}

func play(t *testing.T, path, text string) string {
	var s *story
	var out strings.Builder
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i := 0; i < len(lines); i++ {
		if strings.HasPrefix(lines[i], "## ") {
			s = &story{replica: newReplica(t), known: map[string]*stored.Claim{}}
		}
		if lines[i] == "" || lines[i][0] == '#' {
			out.WriteString(lines[i] + "\n")
			continue
		}
		where := fmt.Sprintf("%s:%d", path, i+1)
		command, first, found := strings.Cut(lines[i], "->")
		var want []string
		if command = strings.TrimSpace(command); found {
			want = append(want, strings.TrimSpace(first))
		}
		for ; i+1 < len(lines) && strings.HasPrefix(strings.TrimSpace(lines[i+1]), "->"); i++ {
			want = append(want, strings.TrimSpace(strings.TrimSpace(lines[i+1])[2:]))
		}
		got := s.run(parseStep(t, where, command))
		if got, want := strings.Join(got, "; "), strings.Join(want, "; "); got != want && !*update {
			t.Errorf("%s: %s\n got: %s\nwant: %s", where, command, got, want)
		}
		out.WriteString(layOut(command, got))
	}
	return out.String()
}

func layOut(command string, outcomes []string) string {
	const column = 56
	if joined := strings.Join(outcomes, "; "); joined == "" {
		return command + "\n"
	} else if len(joined) <= 60 {
		outcomes = []string{joined}
	}
	indent := "\n" + strings.Repeat(" ", column)
	if len(command) > column {
		command += indent
	}
	return fmt.Sprintf("%-*s -> %s\n", column, command, strings.Join(outcomes, indent+" -> "))
}

// step is a command: a verb, a subject, and options. Reading an option uses it up, so that a
// misspelt one is noticed.
type step struct {
	t                    *testing.T
	where, verb, subject string
	options              map[string]string
}

var wordPattern = regexp.MustCompile(`(?:"[^"]*"|[^\s"])+`)

func parseStep(t *testing.T, where, command string) *step {
	unquote := func(word string) string {
		if text, err := strconv.Unquote(word); err == nil {
			return text
		}
		return word
	}
	words := wordPattern.FindAllString(command, -1)
	s := &step{t: t, where: where, verb: words[0], options: map[string]string{}}
	for i, word := range words[1:] {
		if name, value, isOption := strings.Cut(word, "="); isOption || i > 0 {
			s.options[name] = unquote(cmp.Or(value, "true"))
		} else {
			s.subject = unquote(word)
		}
	}
	return s
}

func (s *step) text(name, otherwise string) string {
	value, given := s.options[name]
	if delete(s.options, name); !given {
		return otherwise
	}
	return value
}

func (s *step) flag(name string) bool { return s.text(name, "") != "" }

func (s *step) list(name string) []string {
	return strings.FieldsFunc(s.text(name, ""), func(r rune) bool { return r == ',' })
}

func (s *step) number(name string, otherwise uint64) uint64 {
	n, err := strconv.ParseInt(s.text(name, fmt.Sprint(otherwise)), 10, 64)
	must(s.t, err)
	return uint64(n)
}

func (s *step) duration(text string) time.Duration {
	days, isDays := strings.CutSuffix(text, "d")
	if n, err := strconv.Atoi(days); isDays && err == nil {
		return time.Duration(n) * 24 * time.Hour
	}
	d, err := time.ParseDuration(text)
	must(s.t, err)
	return d
}
