#include "unit/sample_schema.h"

#include <stdlib.h>

#define REF "'$ref':'#/components/schemas/"
#define STRATEGY "'x-kubernetes-patch-strategy':"
#define KEY "'x-kubernetes-patch-merge-key':"

static const char document[] =
    "{'paths':{'/a':{'description':'a } , [ \\\\\\' :'}}, 'components' : {'schemas':{"
    "'io.k8s.api.apps.v1.Widget':{'x-kubernetes-group-version-kind':[{}],'properties':{"
    "  'metadata':{'allOf':[{" REF "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta'}],'default':{}},"
    "  'spec':{" REF "io.k8s.api.core.v1.PodSpec'}}},"
    "'io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta':{'properties':{"
    "  'labels':{'additionalProperties':{'default':''}},'annotations':{'additionalProperties':{'default':''}},"
    "  'finalizers':{" STRATEGY "'merge','items':{}}}},"
    "'io.k8s.api.core.v1.PodSpec':{'properties':{"
    "  'containers':{" STRATEGY "'merge'," KEY "'name','items':{" REF "io.k8s.api.core.v1.Container'}},"
    "  'volumes':{" STRATEGY "'merge,retainKeys'," KEY "'name','items':{}},"
    "  'strategy':{" STRATEGY "'retainKeys'},"
    "  'selector':{" STRATEGY "'replace'},"
    "  'bundle':{'format':'byte'},"
    "  'rules':{'items':{'properties':{'protocol':{'default':'TCP'}}}}}},"
    "'io.k8s.api.core.v1.Container':{'properties':{"
    "  'ports':{" STRATEGY "'merge'," KEY "'port','x-kubernetes-list-map-keys':['port','protocol'],"
    "    'items':{'properties':{'protocol':{'default':'TCP'}}}},"
    "  'env':{" STRATEGY "'merge'," KEY "'name','items':{}},'args':{'items':{}},"
    "  'limits':{'additionalProperties':{" REF "io.k8s.apimachinery.pkg.api.resource.Quantity'}}}},"
    "'io.k8s.apimachinery.pkg.api.resource.Quantity':{'oneOf':[]},"
    "'example.v1.Gadget':{'x-kubernetes-group-version-kind':[{}],'properties':{}}}}}";

char *sample_schema_text(void)
{
    char *text = text_dup(document);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return text;
}

Schema *sample_schema(void)
{
    AUTO_FREE char *text = sample_schema_text();
    Schema *schema = NULL;
    if (error_discard(schema_compile(str_of(text), &schema)))
        abort();
    return schema;
}
