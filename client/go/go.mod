module infermeter

go 1.19
