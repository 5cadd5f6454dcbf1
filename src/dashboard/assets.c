#include "dashboard/assets.h"

/* Declares the file's text as a string. mk/dashboard.mk makes this object depend on the files. */
#define EMBED(name, file)                                                                                         \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"src/dashboard/assets/" file "\"\n.byte 0\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden")))

EMBED(asset_page, "index.html");
EMBED(asset_style, "style.css");
EMBED(asset_icon, "icon.svg");
EMBED(asset_main, "main.js");
EMBED(asset_dom, "dom.js");
EMBED(asset_attention, "attention.js");
EMBED(asset_detail, "detail.js");
EMBED(asset_fleet, "fleet.js");
EMBED(asset_pools, "pools.js");

#define SCRIPT "text/javascript; charset=utf-8"

typedef struct {
    const char *path, *content_type, *text;
} Asset;

static const Asset assets[] = {
    {"/", "text/html; charset=utf-8", asset_page},
    {"/style.css", "text/css; charset=utf-8", asset_style},
    {"/icon.svg", "image/svg+xml", asset_icon},
    {"/main.js", SCRIPT, asset_main},
    {"/dom.js", SCRIPT, asset_dom},
    {"/attention.js", SCRIPT, asset_attention},
    {"/detail.js", SCRIPT, asset_detail},
    {"/fleet.js", SCRIPT, asset_fleet},
    {"/pools.js", SCRIPT, asset_pools},
};

static void serve_asset(void *user, const char *query, WebReply *reply)
{
    (void)query;
    const Asset *asset = user;
    reply->content_type = asset->content_type;
    buf_add(&reply->body, asset->text);
}

void assets_route(Web *web)
{
    for (size_t i = 0; i < COUNT(assets); i++)
        web_route(web, assets[i].path, serve_asset, (void *)&assets[i]);
}
