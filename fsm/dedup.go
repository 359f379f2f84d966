package fsm

import (
	"crypto/sha256"
	"fmt"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A copy of a request can arrive at any later time, but memory is bounded. So the machine keeps
// the newest outcomes, and a floor: the log index of the newest one that it has forgotten. Each
// request carries a stamp, an index that was applied before it was first sent. If its outcome was
// forgotten, that outcome came after its stamp, so the stamp is below the floor, and the copy is
// refused. A request with a stamp at or above the floor is either remembered or new.
const (
	endingsPerPage = 256
	endingPages    = 512
	maxReceipts    = 16384
)

func staleRequest() *pb.Refusal {
	return refusal.New(pb.Code_CODE_STALE_REQUEST, "the request is too old to be told from a copy of a finished one")
}

type fingerprint [16]byte

func fingerprintOf(key string) fingerprint {
	var buffer [128]byte
	digest := sha256.Sum256(append(buffer[:0], key...))
	return fingerprint(digest[:])
}

// ending is a stored.Ending, with grantedBit set if the claim had been granted.
type ending byte

const (
	grantedBit = 0x80
	recordSize = len(fingerprint{}) + 1
)

func newEnding(how stored.Ending, granted bool) ending {
	if granted {
		return ending(how) | grantedBit
	}
	return ending(how)
}

// public relies on the two enums having the same numbers, which a test holds them to.
func (e ending) public() pb.Ending { return pb.Ending(e &^ grantedBit) }

// refusal answers a copy of the acquire whose claim ended so. A waiter gets the code that a new
// request would have got at that moment.
func (e ending) refusal(name lockKey) *pb.Refusal {
	code := pb.Code_CODE_LOCK_LOST
	switch e {
	case ending(stored.Ending_ENDING_RUN_ENDED):
		code = pb.Code_CODE_RUN_ENDED
	case ending(stored.Ending_ENDING_REVOKED):
		code = pb.Code_CODE_CROSS_TENANT
	}
	r := refusal.New(code, "the request for %s is over: %s", name, refusal.Ended(e.public()))
	r.Ending = e.public()
	return r
}

// endings indexes the stored pages of endings.
type endings struct {
	byKey map[fingerprint]ending
	// tail is the page that is filling. Appending to it leaves the saved prefix as it was.
	tail    []byte
	unsaved bool
}

func (e *endings) find(key ClaimKey) (ending, bool) {
	end, ok := e.byKey[fingerprintOf(string(key))]
	return end, ok
}

func (m *Machine) loadEndings() {
	m.endings = endings{byKey: map[fingerprint]ending{}}
	for _, page := range m.endingPages.Scan("", "") {
		for r := page.Records; len(r) > 0; r = r[recordSize:] {
			m.endings.byKey[fingerprint(r)] = ending(r[recordSize-1])
		}
		if len(page.Records) < endingsPerPage*recordSize {
			m.endings.tail = append([]byte(nil), page.Records...)
		}
	}
}

// recordEnding remembers a key that is not remembered yet, and forgets the oldest page in time.
func (m *Machine) recordEnding(key ClaimKey, end ending) {
	e, fp := &m.endings, fingerprintOf(string(key))
	e.byKey[fp] = end
	e.tail, e.unsaved = append(append(e.tail, fp[:]...), byte(end)), true
	if m.counters.Endings++; m.counters.Endings%endingsPerPage != 0 {
		return
	}
	m.saveEndings()
	e.tail = make([]byte, 0, endingsPerPage*recordSize)
	if full := m.counters.Endings / endingsPerPage; full > endingPages {
		oldestKey := number(full - endingPages - 1)
		oldest := m.endingPages.Get(oldestKey)
		for r := oldest.Records; len(r) > 0; r = r[recordSize:] {
			delete(e.byKey, fingerprint(r))
		}
		m.counters.EndingsFloor = oldest.Index
		m.endingPages.Delete(oldestKey)
	}
}

func (m *Machine) saveEndings() {
	if m.endings.unsaved {
		m.endings.unsaved = false
		m.endingPages.Put(number((m.counters.Endings-1)/endingsPerPage), &stored.EndingPage{Records: m.endings.tail, Index: m.index})
	}
}

// once runs a command unless a copy of it has succeeded before, and then gives that outcome.
func (m *Machine) once(cmd *stored.Command, run func(*stored.Command) (*stored.Receipt, *pb.Refusal)) Result {
	key := receiptKey(cmd)
	if receipt := m.receipts.Get(key); receipt != nil {
		return Result{Receipt: receipt}
	}
	if cmd.Stamp != 0 && cmd.Stamp < m.counters.ReceiptsFloor {
		return Result{Refusal: staleRequest()}
	}
	receipt, r := run(cmd)
	if r != nil {
		return Result{Refusal: r}
	}
	m.keepReceipt(key, receipt)
	return Result{Receipt: receipt}
}

// keepReceipt adds a receipt, and forgets the oldest if there are too many.
func (m *Machine) keepReceipt(key string, receipt *stored.Receipt) {
	receipt.Index = m.index
	m.receipts.Insert(key, receipt)
	m.counters.Receipts++
	m.receiptOrder.Insert(number(m.counters.Receipts), &stored.Ref{Key: []byte(key)})
	if m.counters.Receipts > maxReceipts {
		oldestKey := number(m.counters.Receipts - maxReceipts)
		oldest := string(m.receiptOrder.Get(oldestKey).Key)
		m.counters.ReceiptsFloor = m.receipts.Get(oldest).Index
		m.receipts.Delete(oldest)
		m.receiptOrder.Delete(oldestKey)
	}
}

// receiptKey has the caller in it, so that no one gets, or spoils, the outcome of another's request.
func receiptKey(cmd *stored.Command) string {
	request := fmt.Sprint(opNumber(cmd), sep, cmd.Caller.GetTenant(), sep, cmd.Caller.GetCell(), sep, cmd.RequestId)
	if cmd.Caller.GetIdentity() != nil {
		request += sep + Actor(cmd.Caller)
	}
	fp := fingerprintOf(request)
	return string(fp[:])
}

// opNumber returns the field number of a command's operation, so that one request id used for
// two kinds of call does not get the other's receipt.
func opNumber(cmd *stored.Command) int {
	message := cmd.ProtoReflect()
	return int(message.WhichOneof(message.Descriptor().Oneofs().ByName("op")).Number())
}
