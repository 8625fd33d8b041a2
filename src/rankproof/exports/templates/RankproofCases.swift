// The cases and their answers. They are source code, so that no resource has to be bundled.

enum RankproofCases {
{% for check in checks %}
    static let of{{ check.id | camel }} = ##"{{ check | json }}"##
{% endfor %}
}
