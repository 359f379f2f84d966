package fence

import (
	"errors"
	"os"
	"testing"
)

func TestFenceBelongsToOneLock(t *testing.T) {
	path := newPath(t)
	try := func(token uint64, locks ...string) error {
		pass, err := Enter(t.Context(), path, token, ForLock(locks...))
		if err == nil {
			err = pass.Close()
		}
		return err
	}
	wantRefused := func(token uint64, lock string) {
		t.Helper()
		before, _ := load(path)
		err := try(token, lock)
		if _, wrong := errors.AsType[*WrongLockError](err); !wrong {
			t.Fatalf("%s got %v, want it refused as another lock", lock, err)
		}
		if after, _ := load(path); after != before {
			t.Fatalf("the refusal moved the token from %d to %d", before, after)
		}
	}
	check(t, os.WriteFile(path, []byte("5\n"), 0o640))
	wantStale(t, try(4, "t/old"), 4, 5) // and it does not get the fence

	check(t, try(6, "t/a", "t/b"))
	wantRefused(7, "t/c")
	wantRefused(1, "t/c")
	check(t, try(7, "t/b", "t/c"))
	wantRefused(8, "t/a")
	check(t, try(8)) // a bare token cannot be checked
	wantRefused(9, "t/c")
	if info, err := os.Stat(path + namesSuffix); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("got %v, %v; want the permissions of the token's file", info, err)
	}

	check(t, os.Remove(path+namesSuffix))
	check(t, try(9, "t/c"))
	check(t, os.Remove(path)) // a new fence
	check(t, try(1, "t/d"))
	wantRefused(2, "t/c")
	if try(2, "t/d\nt/e") == nil || try(2, "") == nil {
		t.Error("a name that cannot be stored was taken")
	}
}
