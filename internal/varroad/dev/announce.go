package dev

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// announce tells the user what is running, and how to go on from here.
func (c *cluster) announce() {
	children, width := slices.Concat(c.tiers...), 0
	for _, n := range children {
		width = max(width, len(n.id))
	}
	for _, n := range children {
		c.say("  %-*s  %s  pid %d  log %s", width, n.id, loopback(n.port), n.process.Pid, printable(n.logPath))
	}
	if c.cells {
		c.announceCells()
	}
	c.announceDashboard()
	c.announceVariables()
	if c.cells {
		c.say(`With the sample jobs, try:
  varroactl --tenant payments runs build release --owner platform --param version=1.4.0
  varroactl --tenant payments runs last-successful release --owner platform
  varroactl --tenant payments runs list integration   # which the release has started
  varroactl --tenant payments runs build deploy       # under platform's lock deploy-prod`)
	}
	c.say("The cluster is ready. Ctrl-C stops it.")
}

func (c *cluster) announceCells() {
	c.say("The cells' jobs are in their items files. An edit takes effect in about 2 s.")
	for i, cell := range sampleCells() {
		c.say("  %s  items %s", cell.name, printable(c.itemsFile(cell)))
		c.say("          mite  http://%s  token %s", loopback(c.port+miteOffset+i), printable(c.tokenFile(cell)))
	}
}

func (c *cluster) announceDashboard() {
	c.say("Dashboard: %s", c.site(0))
	if c.pki == "" {
		return
	}
	admin := c.admin()
	c.say("To get in, have your browser trust %s, and import the file that this makes:", printable(admin.CA))
	c.say("  openssl pkcs12 -export -in %s -inkey %s -out %s", shellWord(admin.Cert), shellWord(admin.Key), shellWord(filepath.Join(string(c.pki), "admin.p12")))
}

func (c *cluster) announceVariables() {
	if c.port == defaultPort && c.pki == "" {
		c.say("varroactl uses this cluster by default. For other programs:")
	} else {
		c.say("To point varroactl at this cluster:")
	}
	c.say("  export VARROA_ENDPOINTS=%s", strings.Join(c.addresses(0), ","))
	if c.pki == "" {
		return
	}
	admin := c.admin()
	c.say("  export VARROA_TLS_CA=%s", shellWord(admin.CA))
	c.say("  export VARROA_TLS_CERT=%s", shellWord(admin.Cert))
	c.say("  export VARROA_TLS_KEY=%s", shellWord(admin.Key))
	c.say("That is the user admin. For another caller: varroactl pki issue KIND NAME --dir %s", shellWord(string(c.pki)))
}

// shellWord quotes a path if a shell would not take it as it is.
func shellWord(path string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	switch {
	case strings.Trim(path, plain) == "":
		return path
	case printable(path) == path:
		return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	}
	var escaped strings.Builder
	for _, b := range []byte(path) {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	return "$'" + escaped.String() + "'"
}
