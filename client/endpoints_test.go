package client

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
)

func TestParseEndpoints(t *testing.T) {
	for _, tc := range []struct {
		given, want, refusal string
		insecure             bool
	}{
		{given: "127.0.0.1:7410", want: "127.0.0.1:7410"},
		{given: " localhost ,,localhost:7400\r", want: "localhost:7400"},
		{given: "::1,[::1],[::1]:7410", want: "[::1]:7400,[::1]:7410"},
		{given: "recorder-0.example:7400,192.0.2.1", want: "recorder-0.example:7400,192.0.2.1:7400", insecure: true},
		{given: "127.0.0.1,192.0.2.1", refusal: "--insecure"},
		{given: "localhost.example", refusal: "--insecure"},
		{given: "127.0.0.1.example", refusal: "--insecure"},
		{given: "0.0.0.0:7400", refusal: "--insecure"},
		{given: "", refusal: "1 to 16"},
		{given: "http://localhost:7400", refusal: "host:port"},
		{given: "localhost:0", refusal: "host:port"},
		{given: "localhost:65536", refusal: "host:port"},
		{given: "localhost:grpc", refusal: "host:port"},
		{given: ":7400", refusal: "host:port"},
		{given: "a b", refusal: "host:port", insecure: true},
	} {
		got, r := parseEndpoints(strings.Split(tc.given, ","), tc.insecure)
		if strings.Join(got, ",") != tc.want || (r == nil) != (tc.refusal == "") || !strings.Contains(r.GetMessage(), tc.refusal) {
			t.Errorf("%q gave %q and %v, want %q and %q", tc.given, got, r, tc.want, tc.refusal)
		}
	}
	var many []string
	for port := 1; port <= 17; port++ {
		many = append(many, fmt.Sprint("localhost:", port))
		if _, r := parseEndpoints(many, false); (r != nil) != (port == 17) {
			t.Errorf("%d endpoints gave %v", port, r)
		}
	}
}

// Nothing is dialled here: the parser only reads text.
func FuzzParseEndpoints(f *testing.F) {
	for _, seed := range []string{"localhost", "127.0.0.1:7400,[::1]:1", "::ffff:127.0.0.1", "[::1%lo]:1", "a.example:007", "\x1b[2J", "[[::1]]"} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, list string, insecure bool) {
		got, r := parseEndpoints(strings.Split(list, ","), insecure)
		if strings.ContainsFunc(r.GetMessage()+strings.Join(got, ""), func(c rune) bool { return c < ' ' || c == 0x7f }) {
			t.Fatalf("a control character came through: %q, %q", got, r.GetMessage())
		}
		if r != nil {
			return
		}
		for _, endpoint := range got {
			host, _, err := net.SplitHostPort(endpoint)
			if err != nil || !insecure && strings.ToLower(host) != "localhost" && !net.ParseIP(host).IsLoopback() {
				t.Fatalf("%q was accepted with insecure=%t (%v)", endpoint, insecure, err)
			}
		}
		if again, r := parseEndpoints(got, insecure); r != nil || len(got) == 0 || !slices.Equal(again, got) {
			t.Fatalf("%q parses again as %q and %v", got, again, r)
		}
	})
}
