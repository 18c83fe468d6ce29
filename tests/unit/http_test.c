#include "base/alloc.h"
#include "http/negotiate.h"
#include "http/query.h"

#include "suites.h"

#define PROTOBUF "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"
#define OPENMETRICS "application/openmetrics-text"

START_TEST(accept_picks_a_format) {
    static const struct {
        enum exposition_format format;
        const char *accept;
    } CASES[] = {
        /* Prometheus 2 and 3, each without and with native histograms. */
        {FORMAT_OPENMETRICS,
         OPENMETRICS ";version=1.0.0," OPENMETRICS ";version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1"},
        {FORMAT_PROTOBUF, PROTOBUF "," OPENMETRICS ";version=1.0.0;q=0.8,text/plain;version=0.0.4;q=0.5,*/*;q=0.1"},
        {FORMAT_OPENMETRICS,
         OPENMETRICS ";version=1.0.0;escaping=allow-utf-8;q=0.6," OPENMETRICS
                     ";version=0.0.1;q=0.5,text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,text/"
                     "plain;version=0.0.4;q=0.3,*/*;q=0.2"},
        {FORMAT_PROTOBUF, PROTOBUF ";q=0.6," OPENMETRICS ";version=1.0.0;escaping=allow-utf-8;q=0.5,*/*;q=0.1"},
        {FORMAT_PROTOBUF, PROTOBUF ";escaping=allow-utf-8;q=0.6," OPENMETRICS ";version=1.0.0;q=0.5"},

        {FORMAT_TEXT, ""},
        {FORMAT_TEXT, "text/html,application/xml;q=0.9,*/*;q=0.8"},
        {FORMAT_TEXT, OPENMETRICS ";q=0.499,text/plain;q=0.5"},
        {FORMAT_TEXT, "text/plain," OPENMETRICS},
        {FORMAT_TEXT, OPENMETRICS ";q=0.5,*/*"},
        {FORMAT_TEXT, OPENMETRICS ";q=0.000"},
        {FORMAT_TEXT, OPENMETRICS ";q=high"},
        {FORMAT_TEXT, OPENMETRICS ";version=2.0.0"},
        {FORMAT_TEXT, "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=text"},
        {FORMAT_TEXT, "x/y;note=\"\\\"," OPENMETRICS ",\""},
        {FORMAT_OPENMETRICS, "text/plain;q=.2, ,Application/OpenMetrics-Text ; Version=\"1.0.0\" ;; Q = 0.3 "},
        {FORMAT_OPENMETRICS, "text/plain;version=1.0.0," OPENMETRICS ";q=0.1"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        ck_assert_msg(negotiate_format(CASES[i].accept) == CASES[i].format, "%s", CASES[i].accept);
}
END_TEST

START_TEST(accept_encoding_decides_on_gzip) {
    static const char *const YES[] = {"gzip", "br, GZIP;q=0.1", "x-gzip", "*", "identity;q=0.5, gzip", "gzip, *;q=0"};
    static const char *const NO[] = {"", "identity", "gzip;q=0", "*, gzip; q=0.0", "gzip;q=0.5, identity", "gzipped"};
    for (size_t i = 0; i < COUNT_OF(YES); i++)
        ck_assert_msg(negotiate_gzip(YES[i]), "%s", YES[i]);
    for (size_t i = 0; i < COUNT_OF(NO); i++)
        ck_assert_msg(!negotiate_gzip(NO[i]), "%s", NO[i]);
}
END_TEST

START_TEST(a_query_gives_its_values_decoded) {
    static const char QUERY[] = "k=a&kk=no&k[]=b+c%2f&&k&k=&k%5B%5d=%00%zz%4&k[]x=no&k==";
    static const char VALUES[] = "a\0b c/\0%00%zz%4\0=";
    struct buffer values = {0};
    query_values(QUERY, "k", &values);
    ck_assert_uint_eq(values.size, sizeof VALUES);
    ck_assert_mem_eq(values.bytes, VALUES, sizeof VALUES);
    ck_assert_str_eq(query_value(QUERY, "k", "none", &values), "=");
    ck_assert_str_eq(query_value("k=%41", "k", "none", &values), "A");
    ck_assert_str_eq(query_value(QUERY, "x", "none", &values), "none");
    buffer_free(&values);
}
END_TEST

/* Each text is in a block of its own size, so the sanitizer sees a read past its end. */
START_TEST(scraps_of_syntax_ask_for_nothing) {
    static const char *const SCRAPS[] = {",", ";", "=", "q", "\"", "\\", " ", ".", "1", "%", "&", "+", "text/plain"};
    uint64_t seed = 6;
    for (int round = 0; round < 5000; round++) {
        struct buffer built = {0}, values = {0};
        for (uint64_t n = random_next(&seed) % 12; n--;)
            buffer_add_text(&built, SCRAPS[random_next(&seed) % COUNT_OF(SCRAPS)]);
        char *text = copy_text(buffer_text(&built));
        query_values(text, "q", &values);
        if (negotiate_format(text) != FORMAT_TEXT || negotiate_gzip(text) || values.size > built.size)
            ck_abort_msg("%s", text);
        free(text);
        buffer_free(&built);
        buffer_free(&values);
    }
}
END_TEST

SUITE(http, accept_picks_a_format, accept_encoding_decides_on_gzip, a_query_gives_its_values_decoded,
      scraps_of_syntax_ask_for_nothing)
