package txn

import (
	"crypto/sha256"
	"fmt"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/state"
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
	EndingsPerPage = 256
	EndingPages    = 512
	MaxReceipts    = 16384
)

// CheckStamp refuses an acquire that is so old that the ending of its claim may have been forgotten.
func (tx *Tx) CheckStamp(cmd *stored.Command) *pb.Refusal {
	return checkFloor(cmd, tx.Counters.EndingsFloor)
}

// CheckReceiptStamp refuses a write that is so old that its receipt may have been forgotten.
func (tx *Tx) CheckReceiptStamp(cmd *stored.Command) *pb.Refusal {
	return checkFloor(cmd, tx.Counters.ReceiptsFloor)
}

func checkFloor(cmd *stored.Command, floor uint64) *pb.Refusal {
	if cmd.Stamp != 0 && cmd.Stamp < floor {
		return refusal.New(pb.Code_CODE_STALE_REQUEST, "the request is too old to be told from a copy of a finished one")
	}
	return nil
}

type fingerprint [16]byte

func fingerprintOf(key string) fingerprint {
	var buffer [128]byte
	digest := sha256.Sum256(append(buffer[:0], key...))
	return fingerprint(digest[:])
}

// Ending is a stored.Ending, with grantedBit set if the claim had been granted.
type Ending byte

const (
	grantedBit = 0x80
	recordSize = len(fingerprint{}) + 1
)

// Public relies on the two enums having the same numbers, which a test holds them to.
func (e Ending) Public() pb.Ending { return pb.Ending(e &^ grantedBit) }

// Refusal answers a copy of the acquire whose claim ended so. A waiter gets the code that a new
// request would have got at that moment.
func (e Ending) Refusal(name string) *pb.Refusal {
	code := pb.Code_CODE_LOCK_LOST
	switch e {
	case Ending(stored.Ending_ENDING_RUN_ENDED):
		code = pb.Code_CODE_RUN_ENDED
	case Ending(stored.Ending_ENDING_REVOKED):
		code = pb.Code_CODE_CROSS_TENANT
	case Ending(stored.Ending_ENDING_TOO_FEW), Ending(stored.Ending_ENDING_POLICY):
		code = pb.Code_CODE_INVALID_ARGUMENT
	case Ending(stored.Ending_ENDING_DEADLOCK):
		code = pb.Code_CODE_DEADLOCK
	}
	r := refusal.New(code, "the request for %s is over: %s", name, refusal.Ended(e.Public()))
	r.Ending = e.Public()
	return r
}

// endings indexes the stored pages of endings.
type endings struct {
	byKey map[fingerprint]Ending
	// tail is the page that is filling. Appending to it leaves the saved prefix as it was.
	tail    []byte
	unsaved bool
}

// FindEnding returns how the claim of a key ended, if that is still remembered.
func (tx *Tx) FindEnding(key string) (Ending, bool) {
	end, ok := tx.endings.byKey[fingerprintOf(key)]
	return end, ok
}

func (tx *Tx) loadEndings() {
	tx.endings = endings{byKey: map[fingerprint]Ending{}}
	for _, page := range tx.endingPages.Scan("", "") {
		for r := page.Records; len(r) > 0; r = r[recordSize:] {
			tx.endings.byKey[fingerprint(r)] = Ending(r[recordSize-1])
		}
		if len(page.Records) < EndingsPerPage*recordSize {
			tx.endings.tail = append([]byte(nil), page.Records...)
		}
	}
}

// RecordEnding remembers how a claim ended, once for each key. At the limit it forgets the oldest page.
func (tx *Tx) RecordEnding(key string, how stored.Ending, granted bool) {
	e, fp, end := &tx.endings, fingerprintOf(key), Ending(how)
	if granted {
		end |= grantedBit
	}
	e.byKey[fp] = end
	e.tail, e.unsaved = append(append(e.tail, fp[:]...), byte(end)), true
	tx.Counters.Endings++
	if tx.Counters.Endings%EndingsPerPage != 0 {
		return
	}
	tx.saveEndings()
	e.tail = make([]byte, 0, EndingsPerPage*recordSize)
	if full := tx.Counters.Endings / EndingsPerPage; full > EndingPages {
		oldestKey := state.Number(full - EndingPages - 1)
		oldest := tx.endingPages.Get(oldestKey)
		for r := oldest.Records; len(r) > 0; r = r[recordSize:] {
			delete(e.byKey, fingerprint(r))
		}
		tx.Counters.EndingsFloor = oldest.Index
		tx.endingPages.Delete(oldestKey)
	}
}

func (tx *Tx) saveEndings() {
	if tx.endings.unsaved {
		tx.endings.unsaved = false
		tx.endingPages.Put(state.Number((tx.Counters.Endings-1)/EndingsPerPage), &stored.EndingPage{
			Records: tx.endings.tail, Index: tx.Index,
		})
	}
}

// Rule applies a command whose outcome is kept as a receipt.
type Rule func(*stored.Command) (*stored.Receipt, *pb.Refusal)

// Once runs a command unless a copy of it has succeeded before, and then gives that outcome.
func (tx *Tx) Once(cmd *stored.Command, run Rule) (*stored.Receipt, *pb.Refusal) {
	key := ReceiptKey(cmd)
	if receipt := tx.receipts.Get(key); receipt != nil {
		return receipt, nil
	}
	if r := tx.CheckReceiptStamp(cmd); r != nil {
		return nil, r
	}
	receipt, r := run(cmd)
	if r != nil {
		return nil, r
	}
	tx.keepReceipt(key, receipt)
	return receipt, nil
}

// HasReceipt reports whether the outcome of an earlier copy of a command is remembered.
func (tx *Tx) HasReceipt(cmd *stored.Command) bool { return tx.receipts.Get(ReceiptKey(cmd)) != nil }

// Remember keeps an empty receipt for a command that has none.
func (tx *Tx) Remember(cmd *stored.Command) { tx.keepReceipt(ReceiptKey(cmd), &stored.Receipt{}) }

// Receipt returns the receipt of a key, or nil if it has been forgotten.
func (tx *Tx) Receipt(key string) *stored.Receipt { return tx.receipts.Get(key) }

// AmendReceipt replaces the receipt of a command whose tasks have come further.
func (tx *Tx) AmendReceipt(key string, receipt *stored.Receipt) {
	if tx.receipts.Get(key) == nil {
		tx.keepReceipt(key, receipt)
	} else {
		tx.receipts.Put(key, receipt)
	}
}

// keepReceipt adds a receipt, and forgets the oldest if there are too many.
func (tx *Tx) keepReceipt(key string, receipt *stored.Receipt) {
	receipt.Index = tx.Index
	tx.receipts.Insert(key, receipt)
	tx.Counters.Receipts++
	tx.receiptOrder.Insert(state.Number(tx.Counters.Receipts), &stored.Ref{Key: []byte(key)})
	if tx.Counters.Receipts > MaxReceipts {
		oldestKey := state.Number(tx.Counters.Receipts - MaxReceipts)
		oldest := string(tx.receiptOrder.Get(oldestKey).Key)
		tx.Counters.ReceiptsFloor = tx.receipts.Get(oldest).Index
		tx.receipts.Delete(oldest)
		tx.receiptOrder.Delete(oldestKey)
	}
}

// ReceiptKey has the caller in it, so that no one can read or block the outcome of another's request.
func ReceiptKey(cmd *stored.Command) string {
	request := fmt.Sprint(opNumber(cmd), sep, cmd.Caller.GetTenant(), sep, cmd.Caller.GetCell(), sep, cmd.RequestId)
	if cmd.Caller.GetIdentity() != nil {
		request += sep + access.Actor(cmd.Caller)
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
