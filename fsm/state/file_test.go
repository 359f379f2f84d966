package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The layout of a bbolt page: id, flags, count, overflow, and then elements of 16 bytes.
const (
	flagsAt, elementsAt = 8, 16
	branchPage          = 0x01
)

// history returns the states that the file of the damage test went through, oldest first.
func history() []content {
	states := []content{{map[cell]string{}, 1}}
	for i := range 3 * os.Getpagesize() / 100 {
		states[0].rows[cell{0, fmt.Sprintf("key%04d", i)}] = strings.Repeat("v", 60)
	}
	states = append(states, states[0].clone())
	states[1].applied, states[1].rows[cell{1, "inline"}], states[1].rows[cell{0, "key0001"}] = 2, "w", "changed"
	return states
}

// damage is bytes written over a file, which is then cut to a size.
type damage struct {
	what     string
	at, size int
	bytes    []byte
}

func damages(file []byte) []damage {
	size, page := len(file), os.Getpagesize()
	all := []damage{{"all garbage", 0, size, bytes.Repeat([]byte("garbage!"), size/8)}}
	for at := 0; at < size; at += page {
		add := func(what string, offset int, data ...byte) {
			all = append(all, damage{fmt.Sprintf("page %d: %s", at/page, what), at + offset, size, data})
		}
		all = append(all, damage{fmt.Sprint("cut within page ", at/page), 0, at + 100, nil}, damage{fmt.Sprint("cut after page ", at/page), 0, at + page, nil})
		add("zeroed", 0, make([]byte, page)...)
		add("all ones", 0, bytes.Repeat([]byte{0xff}, page)...)
		add("replaced by the next", 0, file[(at+page)%size:][:page]...)
		for offset := range elementsAt + 16 {
			add(fmt.Sprint("a bit of byte ", offset), offset, file[at+offset]^1<<(offset%8))
		}
		for offset := 41; offset < page; offset += page / 8 {
			add(fmt.Sprint("byte ", offset), offset, ^file[at+offset])
		}
		if binary.NativeEndian.Uint16(file[at+flagsAt:]) == branchPage {
			add("its first child is itself", elementsAt+8, file[at:at+8]...)
		}
	}
	return all
}

// Damage may be harmless, in a free page. Damage to the newest meta page may leave the flush
// before, as a crash would. All else must be ErrDamaged. The opens run in a child process, since
// some of bbolt's ways to fail cannot be recovered from.
func TestADamagedFileIsErrDamagedAndNeverACrash(t *testing.T) {
	if path := os.Getenv("DAMAGE_FILE"); path != "" {
		from, err := strconv.Atoi(os.Getenv("DAMAGE_FROM"))
		must(t, err)
		openDamaged(t, path, from)
		return
	}
	t.Parallel()
	f := newFixture(t)
	for _, state := range history() {
		f.fill(t, state)
		must(t, f.Flush())
	}
	used := f.reader.Size()
	must(t, f.Close())
	must(t, os.Truncate(f.path, used))
	file, err := os.ReadFile(f.path)
	must(t, err)

	all, refused := damages(file), 0
	for from := 0; from < len(all); {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		child.Env = append(os.Environ(), "DAMAGE_FILE="+f.path, fmt.Sprint("DAMAGE_FROM=", from))
		var stderr bytes.Buffer
		child.Stderr = &stderr
		out, _ := child.Output()
		for line := range strings.Lines(string(out)) {
			if outcome, ok := strings.CutPrefix(strings.TrimSpace(line), "outcome: "); ok {
				if outcome == "refused" {
					refused++
				} else if outcome != "whole" {
					t.Errorf("%s: %s", all[from].what, outcome)
				}
				from++
			}
		}
		if from < len(all) {
			t.Errorf("%s: the process died: %.200s", all[from].what, &stderr)
			from++
		}
	}
	// Much of the file is free pages, and how much depends on the page size.
	if refused < len(all)/10 {
		t.Errorf("only %d of %d damages were refused", refused, len(all))
	}
}

func openDamaged(t *testing.T, original string, from int) {
	go func() {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for range time.Tick(5 * time.Millisecond) {
			if metrics.Read(heap); heap[0].Value.Uint64() > 64<<20 {
				panic("opening a small file took over 64 MiB, and rising")
			}
		}
	}()
	file, err := os.ReadFile(original)
	must(t, err)
	states := history()
	for i, d := range damages(file)[from:] {
		data := slices.Clone(file)
		copy(data[d.at:], d.bytes)
		path := filepath.Join(filepath.Dir(original), fmt.Sprint("damaged", from+i))
		must(t, os.WriteFile(path, data[:d.size], 0o600))
		outcome := "whole"
		switch f, err := openFixture(path); {
		case errors.Is(err, ErrDamaged):
			outcome = "refused"
		case err != nil:
			outcome = fmt.Sprintf("%q is not ErrDamaged", err)
		default:
			if got := f.content(); !got.equal(states[1]) && (!got.equal(states[0]) || d.at >= 2*os.Getpagesize()) {
				outcome = "it opened with other rows"
			}
			must(t, f.Close())
		}
		must(t, os.Remove(path))
		fmt.Println("outcome:", outcome)
	}
}
