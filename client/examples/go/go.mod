module router

go 1.19

require infermeter v0.0.0

replace infermeter => ../../go
