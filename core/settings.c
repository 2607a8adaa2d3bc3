#include "core/settings.h"

#include <locale.h>

#define SPACES " \t\r\n"
#define MIN_HEAP (16 * MIB)
#define MAX_SECONDS 1e6

struct unit {
    const char *words; /* each between spaces */
    double value;
};

struct settings settings;
const struct names automatic_providers = {3, {"shm", "verbs", "tcp"}};

/* An empty variable counts as unset, as shell scripts expect. */
static const char *variable(const char *name)
{
    const char *text = getenv(name);

    return text && text[strspn(text, SPACES)] ? text : NULL;
}

static size_t trim(const char **text, size_t length)
{
    for (; length && strchr(SPACES, **text); length--)
        ++*text;
    while (length && strchr(SPACES, (*text)[length - 1]))
        length--;
    return length;
}

/* The value of the unit that @text names, in any case; 0 if there is none. */
static double look_up(const struct unit *units, const char *text)
{
    char word[NAME_LENGTH];
    size_t length = trim(&text, strlen(text));

    snprintf(word, sizeof(word), " %.*s ", (int)MIN(length, sizeof(word)), text);
    while (units->words && !strcasestr(units->words, word))
        units++;
    return units->value;
}

enum log_level settings_log_level(void)
{
    static const struct unit levels[] = {{" off none 0 ", LOG_LEVEL_OFF},
                                         {" error errors ", LOG_LEVEL_ERROR},
                                         {" info ", LOG_LEVEL_INFO},
                                         {0}};
    const char *text = variable("ROFI_LOG");

    return text ? (enum log_level)look_up(levels, text) : LOG_LEVEL_ERROR;
}

/* A plain decimal number and a unit, or -1. The program's locale must not matter. */
static double parse_quantity(const char *text, const struct unit *units)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    char *end;
    double number = strtod_l(text, &end, plain), unit = look_up(units, end);

    freelocale(plain);

    /* strtod_l() would also take signs, exponents and hex. */
    bool decimal = end != text && end <= text + strspn(text, SPACES "0123456789.");
    return decimal && unit > 0 ? number * unit : -1;
}

/* Where @least is 0, a time of 0 means never. */
static int load_time(const char *name, double standard, double least, int64_t *time)
{
    static const struct unit units[] = {{"  s sec secs second seconds ", 1},
                                        {" ms ", 1e-3},
                                        {" m min mins minute minutes ", 60},
                                        {" h hour hours ", 3600},
                                        {0}};
    const char *text = variable(name);
    double seconds = text ? parse_quantity(text, units) : standard;

    if (!(seconds >= least && seconds <= MAX_SECONDS))
        return FAIL(EINVAL, "%s is \"%.40s\"; give %.0f to %.0f seconds, such as 30, 90s or 5min",
                    name, text, least, MAX_SECONDS);
    *time = seconds > 0 ? (int64_t)(seconds * SECOND) : FOREVER;
    return 0;
}

static int load_heap_size(void)
{
    static const struct unit units[] = {{"  b ", 1},
                                        {" k kb kib ", 0x1p10},
                                        {" m mb mib ", 0x1p20},
                                        {" g gb gib ", 0x1p30},
                                        {" t tb tib ", 0x1p40},
                                        {0}};
    const char *text = variable("ROFI_HEAP_SIZE");
    double size = text ? parse_quantity(text, units) : 0;

    if (text && !(size >= MIN_HEAP && size <= LARGEST_HEAP))
        return FAIL(EINVAL, "ROFI_HEAP_SIZE is \"%.40s\"; give 16M to 8T, such as 4G or 512MiB",
                    text);
    settings.heap_size = (size_t)size;
    return 0;
}

static int add_name(struct names *list, const char *what, const char *name, size_t length)
{
    if (list->count == MAX_NAMES || length >= NAME_LENGTH)
        return FAIL(EINVAL, "%s is too long; give at most %d names of %d characters", what,
                    MAX_NAMES, NAME_LENGTH - 1);
    memcpy(list->name[list->count++], name, length);
    return 0;
}

static int split(struct names *list, const char *what, const char *text)
{
    int err = 0;

    while (text && *text && !err) {
        const char *name = text;
        size_t span = strcspn(text, ";,"), length = trim(&name, span);

        if (length)
            err = add_name(list, what, name, length);
        text += span + (text[span] != '\0');
    }
    return err;
}

static int add_provider(const char *what, char *name)
{
    struct names *list = &settings.providers;
    char layered[2 * NAME_LENGTH];
    int err = 0;

    for (char *c = name; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    if (strcmp(name, "auto") == 0) {
        for (unsigned i = 0; i < automatic_providers.count && !err; i++)
            err = add_name(list, what, automatic_providers.name[i],
                           strlen(automatic_providers.name[i]));
        return err;
    }
    /* libfabric's ofi_* layers belong to the provider before them. */
    if (strncmp(name, "ofi_", 4) == 0 && list->count) {
        snprintf(layered, sizeof(layered), "%s;%s", list->name[--list->count], name);
        name = layered;
    }
    return add_name(list, what, name, strlen(name));
}

static int load_providers(const char *argument)
{
    const char *forced = variable("ROFI_PROVIDER");
    const char *what = forced ? "ROFI_PROVIDER" : "the provider list";
    struct names words = {0};
    int err = split(&words, what, forced ? forced : argument);

    for (unsigned i = 0; i < words.count && !err; i++)
        err = add_provider(what, words.name[i]);
    if (!words.count)
        settings.providers = automatic_providers;
    settings.providers_forced = forced;
    return err;
}

int settings_load(const char *providers, const char *domains)
{
    const char *forced = variable("ROFI_DOMAIN");
    int err;

    memset(&settings, 0, sizeof(settings));
    if (settings_log_level() == LOG_LEVEL_UNKNOWN)
        return FAIL(EINVAL, "ROFI_LOG is \"%.40s\"; give off, error or info", getenv("ROFI_LOG"));
    if ((err = load_providers(providers)) || (err = load_heap_size()) ||
        (err = load_time("ROFI_TIMEOUT", 300, 1, &settings.timeout)) ||
        (err = load_time("ROFI_HANG_REPORT", 120, 0, &settings.hang_report)))
        return err;
    settings.domains_forced = forced;
    return split(&settings.domains, forced ? "ROFI_DOMAIN" : "the domain list",
                 forced ? forced : domains);
}
