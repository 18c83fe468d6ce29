#include "driver.h"

int driver_major_version(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    int (*get_version)(int *version);
    int version = 0;
    if (!library || !imcuda_find(library, &get_version, "cuDriverGetVersion", NULL))
        return 0;
    return get_version(&version) ? 0 : version / 1000;
}

bool driver_device_uuid(uint32_t device, char uuid[IMCUDA_UUID_BYTES]) {
    struct imcuda_driver driver;
    return imcuda_load_driver(&driver) && imcuda_device_uuid(&driver, (int)device, uuid);
}
