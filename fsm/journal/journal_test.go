package journal

import (
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func encode(records []Record) (page []byte, ends []int) {
	previous := &Record{}
	for i := range records {
		page, previous = Append(page, previous, &records[i]), &records[i]
		ends = append(ends, len(page))
	}
	return page, ends
}

// randomRecords changes fields by reflection, so that a field that the codec lacks is noticed.
func randomRecords(seed uint64, n int) []Record {
	rng := rand.New(rand.NewPCG(seed, 1))
	numbers := []int64{0, 1, -1, 300, math.MaxInt64, math.MinInt64}
	texts := []string{"", "deploy", "deploy-prod", "dé", "dè", "\x00\xff", string(make([]byte, 200))}
	records := make([]Record, n)
	var r Record
	for i := range records {
		for _, field := range reflect.ValueOf(&r).Elem().Fields() {
			switch kind := field.Kind(); {
			case rng.IntN(3) > 0:
			case kind == reflect.String:
				field.SetString(texts[rng.IntN(len(texts))])
			case kind == reflect.Bool:
				field.SetBool(!field.Bool())
			case field.CanInt():
				field.SetInt(numbers[rng.IntN(len(numbers))])
			default:
				field.SetUint(rng.Uint64N(256))
			}
		}
		r.Kind = Queued + Kind(rng.IntN(int(ValueSet)))
		records[i] = r
	}
	return records
}

func TestTheEncodingIsAStoredFormat(t *testing.T) {
	page, _ := encode([]Record{
		{Kind: Granted, Shared: true, Time: 5, Name: "ab"},
		{Kind: Ended, Ending: 1, FreeOnExpiry: true, Time: 4, Token: 2, Name: "ac"},
	})
	if got, want := hex.EncodeToString(page), "120003"+"0a"+"00026162"+"240107"+"0104"+"010163"; got != want {
		t.Errorf("encoded as %s, want %s", got, want)
	}
}

func TestRoundTrip(t *testing.T) {
	for seed := range uint64(50) {
		records := randomRecords(seed, 100)
		page, _ := encode(records)
		if got, err := Decode(nil, page); err != nil || !slices.Equal(got, records) {
			t.Fatalf("seed %d: the records differ; %v", seed, err)
		}
	}
}

func TestAPageCutWithinARecordIsUnreadable(t *testing.T) {
	records := randomRecords(1, 10)
	page, ends := encode(records)
	for size := 1; size < len(page); size++ {
		got, err := Decode(nil, page[:size])
		if errors.Is(err, ErrUnreadable) == slices.Contains(ends, size) || !slices.Equal(got, records[:len(got)]) {
			t.Errorf("cut at %d: %d records, and %v", size, len(got), err)
		}
	}
	for what, page := range map[string][]byte{"no kind": {0, 0, 0}, "a newer kind": {8, 0, 0}, "a prefix of nothing": {1, 0, 2, 1, 0}} {
		if _, err := Decode(nil, page); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	page, _ := encode(randomRecords(1, 4))
	f.Add(page)
	f.Add([]byte{1, 0, 2, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, page []byte) {
		records, _ := Decode(nil, page)
		canonical, _ := encode(records)
		if again, err := Decode(nil, canonical); err != nil || !slices.Equal(again, records) {
			t.Errorf("%+v came back as %+v, %v", records, again, err)
		}
	})
}
