package artifact

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// BenchmarkCopyOneGiB reports the peak memory of the whole process, the server's share included.
func BenchmarkCopyOneGiB(b *testing.B) {
	const size, budgetMiB = 1 << 30, 64
	a, err := Describe("big", io.LimitReader(zeros{}, size))
	if err != nil {
		b.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.CopyN(w, zeros{}, size) }))
	defer server.Close()
	dir := b.TempDir()
	b.SetBytes(size)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Copy(b.Context(), server.URL, a, dir, ""); err != nil {
			b.Fatal(err)
		}
	}
	// Getrusage would count the memory of the go command that started this process.
	status, _ := os.ReadFile("/proc/self/status")
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var peak float64
	if _, err := fmt.Sscan(line, &peak); err != nil {
		b.Fatal(err)
	}
	peak /= 1024
	if b.ReportMetric(peak, "peak-MiB"); peak >= budgetMiB {
		b.Errorf("the process reached %.0f MiB", peak)
	}
}
