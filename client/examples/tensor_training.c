/* The tensor pack in a toy library: it fits a linear model by gradient descent, and then quantizes
 * the weights. Too high a learning rate makes it diverge, which shows an error. */
#include <infermeter/tensor.h>

#include <math.h>

static const char USAGE[] =
    "Usage: tensor_training [LEARNING_RATE]\n\n"
    "Fits a toy model, and prints its weights and its loss. The rate is above 0, and 0.5 by default.\n";

enum { SAMPLES = 256, FEATURES = 32, ROUNDS = 100 };

static float inputs[SAMPLES][FEATURES];
static float targets[SAMPLES];
static float errors[SAMPLES];
static float weights[FEATURES];

static infermeter *m;
static infermeter_tensor_id tensor;
static infermeter_tensor_op_id subtract;
static infermeter_tensor_backend_id scalar;
static infermeter_tensor_format_id int8;

static float dot(const float *a, const float *b, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Returns the mean squared error. */
static float forward(void) {
    uint64_t start = infermeter_now(m);
    for (size_t i = 0; i < SAMPLES; i++)
        errors[i] = dot(inputs[i], weights, FEATURES);
    infermeter_tensor_matmul(m, &tensor, &scalar, SAMPLES, 1, FEATURES, start, infermeter_now(m));

    infermeter_tensor_choose(m, &subtract, &scalar);
    start = infermeter_now(m);
    for (size_t i = 0; i < SAMPLES; i++)
        errors[i] -= targets[i];
    infermeter_tensor_operation(m, &subtract, (int64_t[]){SAMPLES, 1}, 2, start, infermeter_now(m));

    start = infermeter_now(m);
    float loss = dot(errors, errors, SAMPLES) / SAMPLES;
    infermeter_tensor_dot(m, &tensor, &scalar, SAMPLES, start, infermeter_now(m));
    return loss;
}

static void backward(float rate) {
    uint64_t start = infermeter_now(m);
    for (size_t i = 0; i < SAMPLES; i++)
        for (size_t j = 0; j < FEATURES; j++)
            weights[j] -= rate * 2 * errors[i] * inputs[i][j] / SAMPLES;
    infermeter_tensor_backward(m, &tensor, /* nodes */ 3, start, infermeter_now(m));
}

static void print_quantized(void) {
    int8_t quantized[FEATURES];
    for (size_t j = 0; j < FEATURES; j++)
        quantized[j] = (int8_t)lrintf(127 * fmaxf(-1, fminf(1, weights[j])));
    infermeter_tensor_quantize(m, &int8, sizeof weights, sizeof quantized);
    for (size_t j = 0; j < FEATURES; j++)
        printf("%d%c", quantized[j], j + 1 < FEATURES ? ' ' : '\n');
}

static bool parse_rate(const char *text, float *rate) {
    char *end;
    *rate = strtof(text, &end);
    return !*end && *rate > 0 && isfinite(*rate);
}

int main(int argc, char **argv) {
    float rate = 0.5F;
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        fputs(USAGE, stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 2 || (argc > 1 && !parse_rate(argv[1], &rate))) {
        fputs(USAGE, stderr);
        return 2;
    }

    m = infermeter_open(NULL);
    tensor = infermeter_tensor(m);
    subtract = infermeter_tensor_op(m, "subtract");
    scalar = infermeter_tensor_backend(m, "scalar");
    int8 = infermeter_tensor_format(m, "int8");
    infermeter_tensor_pool_id data = infermeter_tensor_pool(m, "data");

    /* The weights to be found climb from 0 towards 1. */
    for (size_t i = 0; i < SAMPLES; i++) {
        for (size_t j = 0; j < FEATURES; j++) {
            inputs[i][j] = (float)(2 * drand48() - 1);
            targets[i] += inputs[i][j] * (float)j / FEATURES;
        }
    }
    infermeter_tensor_set_memory(m, &data, sizeof inputs + sizeof targets);
    infermeter_tensor_read_resident_memory(m, &tensor);

    float loss = 0;
    for (int i = 0; i < ROUNDS; i++) {
        loss = forward();
        if (!isfinite(loss))
            break;
        backward(rate);
    }
    if (isfinite(loss))
        print_quantized();
    else
        infermeter_tensor_error(m, &tensor.dot, "the loss is not finite");
    printf("loss %g\n", loss);
    infermeter_close(m);
    return EXIT_SUCCESS;
}
