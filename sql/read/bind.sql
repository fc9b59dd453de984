-- Never run: binding it gives an expression's type, and refuses aggregates and window functions.
-- Parameters: table, expression.
select {{ expression }} from {{ table.relation }} where {{ expression }} is null
