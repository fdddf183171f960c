package commit

// Hold makes writes queue up, as they do behind a batch, until release is called.
func (w *Writer) Hold() (release func()) {
	w.batching = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.batching = false
		w.dispatch()
	}
}

// Waiting returns the length of the queue.
func (w *Writer) Waiting() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.waiting)
}
