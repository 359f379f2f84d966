package testjenkins

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

type item struct {
	id         uint64
	since      int64
	job        string
	parameters map[string]string
	causes     []Cause
	cancelled  bool
	build      uint64
}

func (i *item) waiting() bool { return !i.cancelled && i.build == 0 }

// Waiting counts the items in the queue.
func (s *Server) Waiting() int { defer s.lock()(); return len(s.waiting("")) }

// Merges counts the requests that were merged into an item of the queue.
func (s *Server) Merges() int { defer s.lock()(); return s.merges }

// Schedule queues a build that no remote call asked for.
func (s *Server) Schedule(fullName string, causes ...Cause) {
	defer s.lock()()
	s.enqueue(fullName, nil, causes...)
}

// Dispatch starts a build for each item in the queue.
func (s *Server) Dispatch() {
	defer s.lock()()
	for _, i := range s.waiting("") {
		s.begin(i)
	}
}

// CancelQueue cancels each item in the queue.
func (s *Server) CancelQueue() {
	defer s.lock()()
	for _, i := range s.waiting("") {
		i.cancelled = true
	}
}

// ForgetQueue forgets all items, as Jenkins does 5 minutes after each has left, or in a crash.
func (s *Server) ForgetQueue() { defer s.lock()(); s.queue = nil }

// waiting returns the items of one job, or with "" of all.
func (s *Server) waiting(fullName string) []*item {
	return slices.DeleteFunc(slices.Clone(s.queue), func(i *item) bool {
		return !i.waiting() || fullName != "" && i.job != fullName
	})
}

// enqueue adds an item, or adds the causes to an equal one.
func (s *Server) enqueue(fullName string, parameters map[string]string, causes ...Cause) (queued *item, merged bool) {
	for _, i := range s.waiting(fullName) {
		if maps.Equal(i.parameters, parameters) {
			s.merges++
			i.causes = append(i.causes, causes...)
			return i, true
		}
	}
	s.lastID++
	queued = &item{id: s.lastID, since: time.Now().UnixMilli(), job: fullName, parameters: parameters, causes: causes}
	s.queue = append(s.queue, queued)
	return queued, false
}

func (s *Server) schedule(w http.ResponseWriter, r *http.Request, fullName string, withParameters bool) {
	j := s.jobs[fullName]
	_ = r.ParseForm()
	parameters, valid := j.read(r.Form)
	switch {
	case j.disabled:
		w.WriteHeader(http.StatusConflict)
	case withParameters != (j.parameters != nil):
		w.WriteHeader(http.StatusBadRequest) // "is not parameterized", or "Nothing is submitted"
	case !valid:
		w.WriteHeader(http.StatusInternalServerError)
	case s.faults.Veto:
		http.Redirect(w, r, ".", http.StatusFound)
	default:
		queued, merged := s.enqueue(fullName, parameters, ByUser())
		w.Header().Set("Location", fmt.Sprintf("%s/queue/item/%d/", s.URL, queued.id))
		if merged && withParameters {
			s.done(w, http.StatusSeeOther)
		} else {
			s.done(w, http.StatusCreated)
		}
	}
}

func (s *Server) cancelItem(w http.ResponseWriter, r *http.Request) {
	found := slices.IndexFunc(s.queue, func(i *item) bool { return fmt.Sprint(i.id) == r.FormValue("id") && !s.hidden(i.job) })
	if found < 0 {
		http.NotFound(w, r)
		return
	}
	i := s.queue[found]
	if s.faults.StartOnCancel && i.waiting() {
		s.begin(i)
	}
	switch {
	case s.faults.NoCancel:
		w.WriteHeader(http.StatusUnprocessableEntity)
	case !i.waiting():
		w.WriteHeader(http.StatusInternalServerError)
	default:
		i.cancelled = true
		s.done(w, http.StatusNoContent)
	}
}

func (s *Server) serveQueue(w http.ResponseWriter, r *http.Request, route string) {
	waiting := []object{}
	for _, i := range s.queue {
		switch {
		case s.hidden(i.job):
		case route == fmt.Sprintf("queue/item/%d/api/json", i.id):
			answer(w, r, s.showItem(i))
			return
		case i.waiting():
			waiting = append(waiting, s.showItem(i))
		}
	}
	if route != "queue/api/json" {
		http.NotFound(w, r)
		return
	}
	answer(w, r, object{"items": waiting})
}

func (s *Server) showItem(i *item) object {
	shown := object{
		"id": i.id, "inQueueSince": i.since, "task": object{"fullName": i.job},
		"actions": []object{s.jobs[i.job].showValues(i.parameters), showCauses(i.causes)},
	}
	if !i.waiting() {
		shown["cancelled"], shown["executable"] = i.cancelled, nil
	}
	if i.build != 0 {
		shown["executable"] = object{"number": i.build}
	}
	return shown
}
