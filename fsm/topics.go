package fsm

// Topic names something in the state whose change a parked call may wait for.
type Topic string

// ObjectsTopic is announced when an object is created, changed or deleted.
const ObjectsTopic Topic = "objects"

func runTopic(key string) Topic { return Topic("run" + sep + key) }

func pendingTopic(tenant string) Topic { return Topic("pending" + sep + tenant) }

// Listen sets the one function that hears of topics, or with nil removes it. It runs within the
// entry, so whoever subscribes within a View misses nothing.
func (m *Machine) Listen(listener func(Topic)) {
	m.store.View(func() { m.listener = listener })
}

func (m *Machine) announce(topic Topic) {
	if m.listener != nil {
		m.listener(topic)
	}
}
