package manifest

import (
	"slices"
	"strconv"
)

// enum is text with a fixed set of values.
type enum interface {
	// words lists them by their protobuf numbers, so the first is empty.
	words() []string
}

type (
	subjectKind   string
	labelOperator string
	roleType      string
	scopeType     string
	propagation   string
	hiveState     string
	lockMode      string
)

func (subjectKind) words() []string   { return []string{"", "User", "Group"} }
func (labelOperator) words() []string { return []string{"", "In", "NotIn", "Exists", "DoesNotExist"} }
func (roleType) words() []string      { return []string{"", "Global", "Item", "Agent"} }
func (scopeType) words() []string     { return []string{"", "Global", "Folder", "Pattern"} }
func (propagation) words() []string   { return []string{"", "None", "Children", "Subtree"} }
func (hiveState) words() []string     { return []string{"", "federated", "skipped", "failed"} }
func (lockMode) words() []string      { return []string{"", "exclusive", "shared", "counted"} }

type enumText interface {
	~string
	enum
}

// spell returns the word for a protobuf number. One from a newer version stays a number, which is
// refused when it is read again rather than taken for the default.
func spell[E enumText, N ~int32](n N) E {
	words := E("").words()
	if n < 0 || int(n) >= len(words) {
		return E(strconv.Itoa(int(n)))
	}
	return E(words[n])
}

// number is the reverse of spell, for a word that was decoded.
func number[N ~int32, E enumText](word E) N {
	return N(slices.Index(word.words(), string(word)))
}
