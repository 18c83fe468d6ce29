package shm

// AppendText appends as much of text as fits in room bytes, with the NUL that ends it, and reports whether that was
// all. A NUL inside it becomes U+FFFD, so that nothing after it is lost.
func AppendText(out []byte, text string, room int) (longer []byte, fits bool) {
	if room <= 0 {
		return out, false
	}
	end := len(out) + room - 1
	for i := 0; i < len(text); i++ {
		piece := text[i : i+1]
		if piece == "\x00" {
			piece = "\ufffd"
		}
		for j := 0; j < len(piece); j++ {
			if len(out) == end {
				return append(out, 0), false
			}
			out = append(out, piece[j])
		}
	}
	return append(out, 0), true
}
