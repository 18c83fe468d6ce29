// The Go programs of the tests.
module infermeter/tests

go 1.19

require infermeter v0.0.0

replace infermeter => ../client/go
