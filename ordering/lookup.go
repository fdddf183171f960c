package ordering

// Find returns the lane of key, or nil if there is none. It does not take the lane.
func (ls *Lanes[K, T]) Find(key K) *Lane[K, T] { return ls.byKey[key] }
