package cli

import (
	"fmt"
	"io"
	"strings"
)

// progressBar redraws one line of a terminal.
type progressBar struct {
	out   io.Writer
	drawn string
}

func (b *progressBar) update(done, total uint64) {
	const width = 30
	percent := uint64(100)
	if done < total {
		percent = done * 100 / total
	}
	filled := strings.Repeat("=", int(percent*width/100))
	if line := fmt.Sprintf("\r[%-*s] %3d%% of %.1f MiB", width, filled, percent, float64(total)/(1<<20)); line != b.drawn {
		b.drawn = line
		_, _ = io.WriteString(b.out, line)
	}
}

func (b *progressBar) finish() {
	if b.drawn != "" {
		_, _ = io.WriteString(b.out, "\n")
	}
}
