// Prints the place and size of each field that the Go client shares with C.
package main

import (
	"fmt"
	"reflect"

	"infermeter/internal/shm"
)

func main() {
	for _, pointer := range []any{&shm.Header{}, &shm.Entry{}, &shm.Ring{}, &shm.SentRequest{}} {
		shape := reflect.TypeOf(pointer).Elem()
		for _, field := range reflect.VisibleFields(shape) {
			if field.Name != "_" {
				fmt.Println(shape.Name(), field.Name, field.Offset, field.Type.Size())
			}
		}
	}
}
