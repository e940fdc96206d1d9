function report_results(script, file)
% Runs a script, and writes its results or its error: a field a line, as its name, its size and its numbers by row.
try
    report = summary(results_of(script));
catch failure
    report = struct('error', failure.message);
end
out = fopen(['/scratch/' file], 'w');
for [value, name] = report
    fprintf(out, '%s %d %d %s\n', name, rows(value), columns(value), sprintf('%.17g ', real(full(double(value))).'));
end
fclose(out);
end

function results = results_of(script)
% A workspace of its own, which the script may clear.
eval([script ';']);
if ~exist('results', 'var')
    error('the code leaves no variable named results');
end
end

function report = summary(results)
if ~(isstruct(results) && isscalar(results) && all(isfield(results, {'f', 'success'})))
    error('results is not a struct with the fields f and success');
end
if isfield(results, 'om') && isa(results.om, 'opf_model') && isfield(results.om.userdata, 'setup_note')
    report = results.om.userdata.setup_note;  % another case may have been solved since
elseif ~isempty(last_setup())
    report = last_setup();
else
    report = tables_of(results);
end
report.f = one_number(results.f);
report.success = one_number(results.success);
end

function number = one_number(value)
number = NaN;
if (isnumeric(value) || islogical(value)) && isscalar(value)
    number = value;
end
end
