package txn

// Topic names something in the state whose change a parked call may wait for.
type Topic string

// ObjectsTopic is announced when an object is created, changed or deleted.
const ObjectsTopic Topic = "objects"

// RunTopic is announced when the run of a key is interrupted or completed.
func RunTopic(key string) Topic { return Topic("run" + sep + key) }

// CancelTopic is announced when a cell gets a build to stop.
func CancelTopic(cell string) Topic { return Topic("cancel" + sep + cell) }

// PendingTopic is announced when a tenant gets a run that waits for a cell.
func PendingTopic(tenant string) Topic { return Topic("pending" + sep + tenant) }

// Announce wakes the calls that wait for a topic.
func (tx *Tx) Announce(topic Topic) {
	if tx.Listener != nil {
		tx.Listener(topic)
	}
}
