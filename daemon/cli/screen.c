#include "cli/screen.h"

#include "base/alloc.h"
#include "cli/styled.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

/* A signal that comes just before poll does not wake it, so no wait is longer than this. */
enum { LONGEST_WAIT_MS = 200 };

static SCREEN *screen;
static attr_t attributes[STYLE_COUNT];
static volatile sig_atomic_t stopping;

static void on_signal(int number) {
    stopping = number;
}

static void choose_attributes(void) {
    static const struct {
        const char *style;
        attr_t attribute;
        short colour;
    } STYLES[] = {{BOLD, A_BOLD, 0},          {DIM, A_DIM, 0},          {GOOD, 0, COLOR_GREEN},
                  {WARN, 0, COLOR_YELLOW},    {BAD, A_BOLD, COLOR_RED}, {ACCENT, 0, COLOR_CYAN},
                  {TITLE, A_BOLD, COLOR_CYAN}};
    bool colours = styled_has_colour() && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (size_t i = 0; i < COUNT_OF(STYLES); i++) {
        unsigned char style = *STYLES[i].style;
        bool paired = colours && STYLES[i].colour && init_pair(style, STYLES[i].colour, -1) == OK;
        attributes[style] = STYLES[i].attribute | (paired ? COLOR_PAIR(style) : 0);
    }
}

bool screen_start(void) {
    static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    const char *name = getenv("TERM");
    if (!isatty(STDOUT_FILENO) || !name || !*name || strcmp(name, "dumb") == 0)
        return false;
    /* An exported COLUMNS must not pin the size. */
    unsetenv("COLUMNS");
    unsetenv("LINES");
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    screen = newterm(NULL, stdout, stdin);
    /* Over ssh a new terminal's description is often missing, and all of them pass for this one. */
    if (!screen)
        screen = newterm("xterm", stdout, stdin);
    if (!screen) {
        for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
            signal(SIGNALS[i], SIG_DFL);
        return false;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(50);
    choose_attributes();
    return true;
}

void screen_stop(void) {
    endwin();
    delscreen(screen);
}

int screen_width(void) {
    return COLS;
}
int screen_height(void) {
    return LINES;
}

void screen_show(const char *text) {
    erase();
    for (int row = 0; *text && row < LINES; row++) {
        move(row, 0);
        attrset(A_NORMAL);
        for (const char *at = fitted(take_line(&text), COLS); *at;) {
            int run = 0;
            while (is_style(*at))
                attrset(attributes[(int)*at++]);
            while (at[run] && !is_style(at[run]))
                run++;
            addnstr(at, run);
            at += run;
        }
    }
    refresh();
}

static enum input translate(int key) {
    static const struct {
        int keys[3];
        enum input input;
    } KEYS[] = {{{'q', 'Q'}, INPUT_QUIT},     {{KEY_UP, 'k'}, INPUT_UP},       {{KEY_DOWN, 'j'}, INPUT_DOWN},
                {{KEY_PPAGE}, INPUT_PAGE_UP}, {{KEY_NPAGE}, INPUT_PAGE_DOWN},  {{KEY_HOME, 'g'}, INPUT_HOME},
                {{KEY_END, 'G'}, INPUT_END},  {{'\t', KEY_RIGHT}, INPUT_NEXT}, {{KEY_BTAB, KEY_LEFT}, INPUT_PREVIOUS},
                {{' ', 'p'}, INPUT_PAUSE},    {{'a'}, INPUT_ALL_ROWS}};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        for (const int *each = KEYS[i].keys; *each; each++)
            if (*each == key)
                return KEYS[i].input;
    if (key == ('L' & 0x1f))
        clearok(curscr, TRUE);
    return INPUT_REDRAW;
}

enum input screen_wait(int timeout_ms) {
    int key = getch();
    if (key == ERR && !stopping) {
        /* Input that is no terminal is always ready, at its end, so it is not waited on. */
        struct pollfd ends[] = {{isatty(STDIN_FILENO) ? STDIN_FILENO : -1, POLLIN, 0}, {STDOUT_FILENO, 0, 0}};
        poll(ends, COUNT_OF(ends), timeout_ms < LONGEST_WAIT_MS ? timeout_ms : LONGEST_WAIT_MS);
        if (ends[1].revents)
            return INPUT_QUIT;
        key = getch();
    }
    if (stopping)
        return INPUT_QUIT;
    return key == ERR ? INPUT_NONE : translate(key);
}
