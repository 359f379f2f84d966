package cli

import "syscall"

func testLeaderWatchPrintsEachChange(u *user) {
	lines, people := u.start("leader leader/db --watch -o json"), u.start("leader db --watch")
	events := u.start("locks list --watch --name leader/db")
	u.await(lines.stdout, `"token":0`)
	u.await(people.stdout, "no leader")
	u.await(events.stderr, "watching")
	lock, err := u.client.Acquire(u.Context(), "db")
	u.check(err)
	u.check(lock.SetValue(u.Context(), "a"))
	u.check(lock.SetValue(u.Context(), "b\x1b"))
	u.check(lock.Release(u.Context()))

	token := figure(lock.Token())
	u.await(lines.stdout, `{"lock":"leader/db","value":"","token":0}
{"lock":"leader/db","value":"a","token":`+token+`}
{"lock":"leader/db","value":"b\u001b","token":`+token+`}
{"lock":"leader/db","value":"","token":0}
`)
	u.await(people.stdout, `leader/db is led by b\x1b (token `+token+")\nleader/db has no leader\n")
	u.await(events.stdout, `value: b\x1b`)
	people.signal(syscall.SIGINT)
	people.wantExit(0)
}

func testValueStaysTextOnATerminal(u *user) {
	u.start("locks run db -- varroactl locks value set db", "one\x1b[2J\ntwo").wantExit(0)
	p := u.prepare("locks value get db")
	p.onTerminal()
	u.await(p.stdout, "one\\x1b[2J\r\ntwo\r\n")
	u.await(u.start("locks value get db").stdout, "one\x1b[2J\ntwo\n")
}
